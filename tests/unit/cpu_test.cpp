// The CPU device and its checks, on graphs built by hand so that they can be wrong.
#include <fmt/format.h>

#include <cgc/cpu.hpp>
#include <set>
#include <thread>

#include "runtime/cpu/launch.hpp"
#include "runtime/format/image.hpp"
#include "tests/support/catch.hpp"

namespace {

using namespace cgc::format;

constexpr uint32_t elements = 256;

/// `graph g(inout int y[256]) { int t[256]; … }`, whose kernels all take (int* y, int* t).
class Builder {
public:
    explicit Builder(const std::string& source) {
        variant_.modules = {{.source = "#line 1 \"user.cu\"\n" + source}};
        variant_.buffers = {{"y", BufferKind::argument, 0, 0, 4 * elements, 4},
                            {"t", BufferKind::temporary, 0, 0, 4 * elements, 4}};
        variant_.temporary_bytes = 4 * elements;
        variant_.expressions = {{Op::address, ScalarType::u64, 0}, {Op::address, ScalarType::u64, 1}};
    }

    /// Adds a node with no edges, whose effects allow everything.
    Node& launch(const std::string& kernel, uint32_t blocks, uint32_t threads) {
        Node node{.name = kernel, .lines = {7}, .index = static_cast<uint32_t>(variant_.kernels.size())};
        node.effects = {{0, 0, 4 * elements, true}, {1, 0, 4 * elements, true}};
        node.arguments = {{8, {{0, 0}}}, {8, {{0, 1}}}};
        node.grid = {constant(blocks), constant(1), constant(1)};
        node.block = {threads, 1, 1};
        variant_.kernels.push_back({0, "&" + kernel, kernel});
        return variant_.nodes.emplace_back(node);
    }

    cgc::Program program() const {
        return cgc::Program(
            Image{.name = "g",
                  .parameters = {{"y", ParameterKind::inout, {"int", 4, 4, ScalarType::i32}, false, {0}}},
                  .extents = {{Op::constant, ScalarType::i64, 0, elements}},
                  .variants = {variant_}});
    }

private:
    ExprIndex constant(uint64_t value) {
        variant_.expressions.push_back({Op::constant, ScalarType::i64, 0, value});
        return variant_.expressions.size() - 1;
    }

    Variant variant_;
};

struct Outcome {
    std::vector<int> y = std::vector<int>(elements);
    std::string error;
    cgc::Error::Kind kind = cgc::Error::Kind::usage;
    std::string warnings;
};

Outcome run(const Builder& builder, bool check, int launches = 1) {
    Outcome outcome;
    const cgc::Device device =
        cgc::cpu_device({.check = check, .warn = [&](const std::string& text) { outcome.warnings += text; }});
    const cgc::Memory y(device, 4 * elements);
    cgc::Graph graph(builder.program(), device);
    graph.bind("y", y);
    try {
        while (launches-- > 0) graph.launch();
    } catch (const cgc::Error& error) {
        outcome.error = error.what();
        outcome.kind = error.kind();
    }
    y.download(outcome.y.data(), y.bytes());
    return outcome;
}

/// One kernel, whose body starts on line 2 and may use `i`.
Builder single(const std::string& body, uint32_t blocks, uint32_t threads, bool cooperative = false) {
    Builder builder("__global__ void k(int* y, int* t) { int i = blockIdx.x * blockDim.x + threadIdx.x;\n" + body +
                    "\n}");
    builder.launch("k", blocks, threads).cooperative = cooperative;
    return builder;
}

Outcome check_clean(const Builder& builder) {
    Outcome outcome = run(builder, true);
    CHECK(outcome.error + outcome.warnings == "");  // NOLINT(readability-container-size-empty): shows the text.
    return outcome;
}

}  // namespace

TEST_CASE("nodes without an edge run in either order, and temporaries start as garbage", "[cpu]") {
    Builder builder(R"(__global__ void produce(int* y, int* t) { t[0] = 5; }
                       __global__ void consume(int* y, int* t) { y[++y[0]] = t[0]; })");
    builder.launch("produce", 1, 1);
    Node& consumer = builder.launch("consume", 1, 1);
    const auto seen = [&] {
        const Outcome outcome = run(builder, false, 20);
        return std::set<int>(outcome.y.begin() + 1, outcome.y.begin() + 21);
    };
    CHECK(seen() == std::set<int>{5, static_cast<int>(0xcdcdcdcd)});
    consumer.dependencies = {{0}};
    CHECK(seen() == std::set<int>{5});
}

TEST_CASE("instances have their own variables, and run at once", "[cpu]") {
    Builder builder(R"(static __device__ int count;
                       __global__ void k(int* y, int* t) { __syncthreads(); atomicMax(y, atomicAdd(&count, 1) + 1); })");
    builder.launch("k", 4, 64);
    Outcome other;
    std::thread thread([&] { other = run(builder, false, 50); });
    const Outcome own = run(builder, false, 100);
    thread.join();
    CHECK(own.y[0] == 25600);
    CHECK(other.y[0] == 12800);
}

TEST_CASE("what would trap or be undefined on the host gives the GPU's result", "[cpu]") {
    const Outcome outcome = run(single(R"(int zero = y[9], local[2];
        y[0] = 7 / zero; y[1] = (zero + INT_MIN) / (zero - 1); y[2] = 1 << (zero + 40); y[3] = 1e20f + zero;
        int* shifted = local - (zero + 1000); shifted[zero + 1001] = 6; y[4] = local[1];
        float a = 1 + 1.f / 4096 + zero; y[5] = a * a - (1 + 1.f / 2048) == 0;)",
                                       1, 1),
                                false);
    CHECK(std::vector(outcome.y.begin(), outcome.y.begin() + 6) == std::vector{-1, INT32_MIN, 0, INT32_MAX, 6, 1});
}

TEST_CASE("a warp keeps in step through volatile accesses, and named barriers pair warps", "[cpu]") {
    const Outcome outcome = check_clean(single(R"(__shared__ volatile int s[64]; __shared__ int passed[32];
        s[i] = i; __syncthreads();
        if (i < 32) {
            for (int step = 32; step > 0; step /= 2) s[i] += s[i + step];
            passed[i] = s[0];
            asm volatile("bar.arrive 1, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            y[i] = passed[63 - i];
        })",
                                               1, 64));
    CHECK(outcome.y[63] == 2016);
}

TEST_CASE("printf unpacks the device's arguments", "[cpu]") {
    const struct {
        int width = 4;
        int value = -7;
        int letter = 'x';
        double real = 1.5;
        const char* text = "hi";
        int64_t large = int64_t{1} << 40;
    } arguments;
    int count = 0;
    CHECK(cgc::cpu::format_print("%*d %c%% %5.2f %-3s|%lld %n", reinterpret_cast<const std::byte*>(&arguments),
                                 count) == "  -7 x%  1.50 hi |1099511627776 %n");
    CHECK(count == 5);
}

TEST_CASE("a kernel that can't go on gives a located error", "[cpu]") {
    const auto error = [](const char* body, uint32_t threads = 64) {
        return run(single(body, 1, threads), false).error;
    };
    CHECK_THAT(error("if (y[0]) asm volatile(\"wgmma.fence.sync.aligned;\");\nasm "
                     "volatile(\"tcgen05.fence::before_thread_sync;\");"),
               ContainsSubstring("user.cu:3:1: error: the CPU device can't run the PTX instruction 'tcgen05."));
    CHECK_THAT(error("y[0] = tex2D<int>(y[1], 0.f, 0.f);"), ContainsSubstring("only a texture that the graph made"));
    CHECK_THAT(error("y[0] = tex3D<int>(y[1], 0.f, 0.f, 0.f);"), ContainsSubstring("fetch that needs a CUDA array"));
    CHECK_THAT(error("surf2Dwrite(1, y[1], 0, 0);"), ContainsSubstring("can't run code that uses surfaces"));
    CHECK_THAT(error("__device__ int missing(int); y[0] = missing(1);"),
               ContainsSubstring("error: the device function 'missing(int)' is not defined"));
    CHECK_THAT(error("assert(i != 3);"), ContainsSubstring("user.cu:2:1: error: assertion failed: i != 3\nnote: in "
                                                           "thread (3,0,0) of block (0,0,0), launching 'k' (line 7)"));
    CHECK_THAT(error("y[i + 100000] = 1;"), ContainsSubstring("illegal or misaligned memory access"));
    CHECK_THAT(error("if (i == 0) __syncthreads(); else __syncwarp();"),
               ContainsSubstring("user.cu:2:13: error: deadlock"));
    CHECK_THAT(error("while (*(volatile int*)y == 0) {}", 1), ContainsSubstring("deadlock: this thread spins"));
}

TEST_CASE("check reports bad accesses", "[cpu][check]") {
    const auto error = [](const char* body) { return run(single(body, 4, 64), true).error; };
    CHECK(error("y[i + 1] = 1;") ==
          "user.cu:2:10: error: out-of-bounds write of 4 bytes at y[256]; 'y' has 256 elements\n"
          "note: in thread (63,0,0) of block (3,0,0), launching 'k' (line 7)");
    CHECK_THAT(error("y[i] = t[y - t + i];"), ContainsSubstring("'t' has 256 elements"));
    CHECK_THAT(error("__shared__ int a[64], b[64]; b[0] = 0; y[i] = a[i % 64 - 1];"),
               ContainsSubstring("read of 4 bytes at a[-1]"));
    CHECK_THAT(error("int a[4] = {}; y[i] = a[i % 5];"),
               ContainsSubstring("at byte 16 of a local variable, which has 16"));
    CHECK_THAT(error("if (i == 0) *(int4*)(y + 1) = int4{};"), ContainsSubstring("misaligned write at y[1]"));
}

TEST_CASE("check fails loudly outside a node's effects", "[cpu][check]") {
    Builder builder("__global__ void k(int* y, int* t) { y[threadIdx.x] = y[9]; }");
    Node& node = builder.launch("k", 1, 4);
    node.effects = {{0, 8, 16, true}, {0, 0, 8, true}, {0, 36, 40, false}};
    check_clean(builder);
    node.effects[0].writes = false;
    const Outcome outcome = run(builder, true);
    CHECK_THAT(outcome.error, ContainsSubstring("is outside the effects that cgc inferred"));
    CHECK(outcome.kind == cgc::Error::Kind::machine);
}

TEST_CASE("check follows pointers that are passed in a struct", "[cpu][check]") {
    Builder builder(R"(struct Span { int* data; };
                       __global__ void k(Span y, Span t) { t.data[threadIdx.x] = 3; y.data[threadIdx.x] = t.data[threadIdx.x]; })");
    Node& node = builder.launch("k", 1, elements);
    CHECK(check_clean(builder).y.back() == 3);
    ++node.block[0];
    CHECK_THAT(run(builder, true).error, ContainsSubstring("out-of-bounds write of 4 bytes at t[256]"));
}

TEST_CASE("check warns of uninitialised reads and equal stores", "[cpu][check]") {
    const Outcome outcome = run(single("if (i != 70) t[i] = 1;\ny[i + 1] = t[i];\ny[0] = 9;", 3, 64), true);
    CHECK(outcome.error.empty());
    CHECK_THAT(outcome.warnings,
               ContainsSubstring(
                   "user.cu:3:12: warning: uninitialised read of t[70]\nnote: in thread (6,0,0) of block (1,0,0)"));
    CHECK_THAT(outcome.warnings, ContainsSubstring("user.cu:4:6: warning: race on y[0]"));
}

TEST_CASE("check reports races and divergent barriers", "[cpu][check]") {
    const auto error = [](const char* body) { return run(single(body, 4, 64), true).error; };
    CHECK_THAT(error("y[0] += 1;"), ContainsSubstring("error: race on y[0]"));
    CHECK_THAT(error("if (atomicAdd(y, 1) == 9) y[0] = 100;"), ContainsSubstring("error: race on y[0]"));
    CHECK_THAT(error("__shared__ int s[64]; s[i % 64] = i; __syncwarp(); y[i] = s[63 - i % 64];"),
               ContainsSubstring("error: race on s["));
    CHECK_THAT(error("t[i] = i; __syncthreads(); y[i] = t[255 - i];"), ContainsSubstring("error: race on t["));
    CHECK_THAT(error("if (i % 64 == 0) { t[i] = i; if (atomicAdd(y, 1) == 3) y[1] = t[0] + t[64]; }"),
               ContainsSubstring("error: race on t["));
    CHECK_THAT(error("if (i % 2) __syncthreads();\ny[i] = 1;"),
               ContainsSubstring("user.cu:2:12: error: divergent barrier: only 32"));
    CHECK_THAT(error("if (i % 2) __syncthreads(); else __syncthreads();"), ContainsSubstring("waits at another one"));

    const Outcome early = run(single("if (i >= 250) return; __syncthreads(); y[i] = 1;", 4, 64), true);
    CHECK(early.error.empty());
    CHECK_THAT(early.warnings, ContainsSubstring("returned before it"));
}

TEST_CASE("check accepts correct synchronisation", "[cpu][check]") {
    CHECK(check_clean(single(R"(__shared__ char s[64]; __shared__ bool last;
        s[i % 64] = 1; __syncwarp(); t[i] = s[i % 64 ^ 31]; __threadfence(); __syncthreads();
        if (i % 64 == 0) last = atomicAdd(y, 1) == 3;
        __syncthreads();
        if (last && i % 64 == 5) y[0] = 0;
        if (last) for (int j = i % 64; j < 256; j += 64) atomicAdd(y + 1, t[255 - j]);)",
                             4, 64))
              .y[1] == 256);
    CHECK(check_clean(single(R"(while (atomicCAS(y, 0, 1) != 0) {}
        y[1] += 1; __threadfence(); atomicExch(y, 0);)",
                             4, 8))
              .y[1] == 32);
    // Each block waits for the one before, though the launch isn't cooperative.
    CHECK(check_clean(single(R"(while (i > 0 && ((volatile int*)y)[i - 1] == 0) {}
        t[i] = i ? t[i - 1] + t[0] : 1; __threadfence(); ((volatile int*)y)[i] = t[i];)",
                             16, 1))
              .y[15] == 16);
}

TEST_CASE("check follows a grid barrier from trip to trip", "[cpu][check]") {
    const auto ring = [](const char* second_barrier) {
        return single(fmt::format(R"(int arrivals = 0, value = i;
            auto grid_barrier = [&] {{
                __syncthreads(); arrivals += gridDim.x;
                if (threadIdx.x == 0) {{ __threadfence(); atomicAdd(y, 1); while (*(volatile int*)y < arrivals) {{}} }}
                __syncthreads();
            }};
            for (int step = 0; step < 3; ++step) {{ t[i] = value; grid_barrier(); value = t[(i + 50) % 192]; {}(); }}
            y[i + 1] = value;)",
                                  second_barrier),
                      3, 64, true);
    };
    CHECK(check_clean(ring("grid_barrier")).y[1] == 150);
    CHECK_THAT(run(ring("__syncthreads"), true).error, ContainsSubstring("error: race on t["));
}

TEST_CASE("misuse of the heap is an error at its line", "[cpu]") {
    const auto using_heap = [](const std::string& use) {
        return single("int* p = (int*)malloc(16); y[0] = p[0] = 0;\n" + use, 1, 1);
    };
    const auto check_fails = [&](const std::string& use, const char* text) {
        CHECK_THAT(run(using_heap(use), true).error, ContainsSubstring("user.cu:3") && ContainsSubstring(text));
    };
    check_fails("p[4 + y[0]] = 1;", "write of heap memory that isn't allocated");
    check_fails("free(p); y[1] = p[y[0]];", "read of heap memory that isn't allocated");
    check_fails("free(p); free(p + y[0]);", "frees memory that isn't allocated");
    check_clean(using_heap("p[3] = 1; free(p);"));
}
