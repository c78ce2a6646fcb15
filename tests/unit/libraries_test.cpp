// What file tests can't show of the ready-made externs. Their results are checked in tests/cg/libraries.
#include <cgc/transport.h>
#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <future>

#include "grammar/nodes.hpp"
#include "runtime/gpu/driver.hpp"
#include "runtime/jit/cache.hpp"
#include "runtime/libraries/catalogue.hpp"
#include "runtime/libraries/shared_library.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/launching.hpp"
#include "tests/support/scratch.hpp"
#include "tools/cgc/arrays/files.hpp"

using namespace cgc;
using namespace cgc::test;
using arrays::BoundGraph;
using gpu::driver;
using Values = std::vector<int>;
namespace fs = std::filesystem;

namespace {

/// Ranks as threads, with a queue of messages for each pair.
class Mailboxes {
public:
    cgc_transport transport(int rank, int ranks) {
        const std::lock_guard lock(mutex_);
        return {CGC_TRANSPORT_TAG, rank, ranks, exchange, &senders_.emplace_back(this, rank)};
    }

private:
    using Sender = std::pair<Mailboxes*, int>;

    static int exchange(void* user, size_t bytes, const void* send, int to, void* receive, int from) {
        const auto [self, rank] = *static_cast<Sender*>(user);
        std::unique_lock lock(self->mutex_);
        if (to >= 0) self->queues_[{rank, to}].emplace_back(static_cast<const char*>(send), bytes);
        self->arrived_.notify_all();
        if (from < 0) return 0;
        auto& queue = self->queues_[{from, rank}];
        if (!self->arrived_.wait_for(lock, std::chrono::minutes(1), [&] { return !queue.empty(); })) return 1;
        if (queue.front().size() != bytes) return 2;
        queue.front().copy(static_cast<char*>(receive), bytes);
        queue.pop_front();
        return 0;
    }

    std::mutex mutex_;
    std::condition_variable arrived_;
    std::deque<Sender> senders_;
    std::map<std::pair<int, int>, std::deque<std::string>> queues_;
};

constexpr const char* communicating = R"(
    import "cgc/nccl.cg";
    graph g(size n <= 1000, uint64_t comm, int rank, int ranks, out int y[7][n]) {
        int x[n];
        half h[n];
        double d[n];
        forall (i < n) { y[3][i] = x[i] = 10 * rank + i; h[i] = float(x[i]); d[i] = -x[i]; y[5][i] = -1; }
        nccl_all_reduce_sum_i32(comm, n, x, y[0]);
        nccl_all_reduce_max_f16(comm, n, h, h);
        nccl_all_reduce_min_f64(comm, n, d, d);
        forall (i < n) { y[1][i] = float(h[i]); y[2][i] = d[i]; }
        nccl_broadcast_i32(comm, n, y[3], ranks - 1);
        nccl_send_receive_i32(comm, n, x, (rank + 1) % ranks, y[4], (rank + ranks - 1) % ranks);
        nccl_receive_i32(comm, n, y[5], rank - 1);
        nccl_send_i32(comm, n, y[4], rank + 1 < ranks ? rank + 1 : -1);
        forall (i < n) y[6][i] = y[4][i] + 1;
    })";

Values communicate(BoundGraph& bound, const void* comm, int rank, int ranks, int n) {
    bound.graph().set("comm", reinterpret_cast<uint64_t>(comm));
    bound.graph().set("rank", rank);
    bound.graph().set("ranks", ranks);
    bound.graph().set("n", n);
    bound.graph().launch();
    return bound.values<int>("y");
}

Values communicated(int rank, int ranks, int n) {
    const auto x = [&](int of, int i) { return 10 * ((of + ranks) % ranks) + i; };
    Values y(7 * n);
    for (int i = 0; i < n; ++i) {
        for (int other = 0; other < ranks; ++other) y[i] += x(other, i);
        y[n + i] = y[3 * n + i] = x(ranks - 1, i);
        y[2 * n + i] = -x(ranks - 1, i);
        y[4 * n + i] = x(rank - 1, i);
        y[5 * n + i] = rank == 0 ? -1 : x(rank - 2, i);
        y[6 * n + i] = x(rank - 1, i) + 1;
    }
    return y;
}

/// Uses a plan, a handle and the workspace, and adds to `faults` the elements that come out wrong.
constexpr const char* self_checking = R"(
    import "cgc/blas.cg";
    import "cgc/cub.cg";
    import "cgc/fft.cg";
    graph g(size n <= 1 << 23, int seed, inout int faults, inout int launches) {
        int keys[n];
        float x[n], back[n], ones[n], sum[1];
        float2 spectrum[n / 2 + 1];
        forall (i < n) { keys[i] = seed + n - 1 - i; x[i] = (i + seed) % 7; ones[i] = 1; }
        fft_real_forward_1d_f32(1, n, x, spectrum);
        cub_sort_i32(n, keys, false);
        fft_real_inverse_1d_f32(1, n, spectrum, back);
        blas_matmul_f32(1, 1, n, ones, false, ones, false, sum);
        faults += reduce(+, i < n: int(keys[i] != seed + i || !(fabsf(back[i] / n - x[i]) < 0.01f))) + (sum[0] != n);
        launches++;
    })";

void launch_at(BoundGraph& bound, int n, Stream stream = nullptr) {
    bound.graph().set("n", n);
    bound.graph().set("seed", n % 100);
    bound.graph().launch(stream);
}

void check_launches(BoundGraph& bound, int launches) {
    CHECK(bound.values<int>("faults") == Values{0});
    CHECK(bound.values<int>("launches") == Values{launches});
}

struct OnGpu {
    Device device = Device::gpu();
    gpu::ContextScope scope{primary_context()};
    gpu::Owned<CUstream> stream = gpu::create_stream();

    static CUcontext primary_context() {
        CUcontext context = nullptr;
        gpu::check(driver().cuDevicePrimaryCtxRetain(&context, 0), "open the GPU");
        return context;
    }

    static size_t free_bytes() {
        size_t free = 0, total = 0;
        gpu::check(driver().cuMemGetInfo(&free, &total), "measure memory");
        return free;
    }
};

}  // namespace

TEST_CASE("every declared extern has a function, and every function is declared", "[libraries]") {
    std::string imports, calls;
    for (const auto& file : fs::directory_iterator("runtime/libraries/cgc")) {
        imports += fmt::format("import \"cgc/{}\";\n", file.path().filename().string());
        const std::string text = arrays::read_file(file.path());
        const syntax::Parsed parsed = syntax::parse(text);
        for (const syntax::Node& declaration : parsed.tree.children) {
            if (declaration.kind != syntax::Kind::extern_function) continue;
            std::vector<std::string_view> arguments;
            const syntax::Function function(declaration);
            for (const syntax::Node& node : function.parameters) {
                const syntax::Parameter parameter(node);
                const std::string_view name = parameter.name.text;
                const bool is_array = !parameter.extents.empty();
                arguments.emplace_back(is_array ? "nullptr" : name == "to" || name == "from" ? "-1" : "0");
            }
            calls += fmt::format("{}({});\n", function.name.text, fmt::join(arguments, ", "));
        }
    }
    const Program program = compile_text(imports + "graph g() {\n" + calls + "}");
    CHECK(program.image().externs.size() == libraries::catalogue().size());
    for (const Device& device : devices()) CHECK_NOTHROW(Graph(program, device).launch());
}

TEST_CASE("an application's function replaces a library's", "[libraries]") {
    BoundGraph bound(compile_text(R"(import "cgc/cub.cg"; graph g(inout int x[2]) { cub_sort_i32(2, x, false); })"),
                     cpu_device());
    bound.graph().provide("cub_sort_i32", +[](void*, void*, int64_t, int* x, bool) { return x[0] = 7, 0; });
    bound.graph().launch();
    CHECK(bound.values<int>("x") == Values{7, 0});
}

TEST_CASE("check warns when an extern reads what nothing wrote", "[libraries][check]") {
    std::string warnings;
    const Program program = compile_text(R"(
        import "cgc/blas.cg";
        import "cgc/cub.cg";
        import "cgc/fft.cg";
        import "cgc/nccl.cg";
        import "cgc/sparse.cg";
        graph g(out float y[4][4]) {
            float lower[4][4], gaps[4][4], fresh[4][4], keys[4], terms[4], signal[4], sent[4], x[4];
            float2 spectrum[3];
            int offsets[2], indices[1];
            forall (i < 4, j < 4) { if (j <= i) lower[i][j] = 1; if (j < 2) gaps[i][j] = 1; }
            forall (i < 3) keys[i] = terms[i] = signal[i] = sent[i] = x[i] = 1;
            offsets[0] = 0, offsets[1] = 1, indices[0] = 3;
            blas_gemm_strided_f32(1, 4, 2, 2, 1, gaps, false, 4, 0, gaps, false, 4, 0, 0, fresh, 4, 0);
            blas_matmul_f32(4, 4, 4, lower, false, lower, true, y);
            cub_sort_f32(4, keys, false);
            cub_inclusive_sum_f32(4, terms, y[0]);
            fft_real_forward_1d_f32(1, 4, signal, spectrum);
            nccl_all_reduce_sum_f32(0, 4, sent, y[1]);
            sparse_matvec_csr_f32(1, 4, 1, offsets, indices, x, x, y[2]);
        })");
    BoundGraph(program, cpu_device({.check = true, .warn = [&](const std::string& text) { warnings += text; }}))
        .graph()
        .launch();
    for (const char* element : {"lower[1]", "keys[3]", "terms[3]", "signal[3]", "sent[3]", "x[3]"})
        CHECK_THAT(warnings, ContainsSubstring(fmt::format("warning: uninitialised read of {}", element)));
    CHECK_THAT(warnings, ContainsSubstring("'blas_matmul_f32' (line 15)"));
    CHECK_THAT(warnings, !ContainsSubstring("gaps") && !ContainsSubstring("fresh"));
}

TEST_CASE("the cache sees a built-in import, and a file that comes to hide it", "[libraries]") {
    const Scratch project;
    const format::Request request{
        .path = project.write("g.cg", R"(import "cgc/cub.cg"; graph g(inout int x[2]) { cub_sort_i32(2, x, false); })"),
        .source_only = true};
    const fs::path built_in =
        fs::canonical("/proc/self/exe").parent_path().parent_path() / "lib/cgc/imports/cgc/cub.cg";
    for (int run = 0; run < 2; ++run) {
        const auto files = cache::compile(request).files;
        CHECK(std::ranges::count(files, built_in.string()) == 1);
    }
    fs::create_directory(project / "cgc");
    project.write("cgc/cub.cg", "graph cub_sort_i32(size n, inout int x[n], bool down) { x[0] = 1; }");
    CHECK(cache::compile(request).image.externs.empty());
}

TEST_CASE("ranks communicate through a transport", "[libraries]") {
    constexpr int ranks = 3, n = 5;
    const Program program = compile_text(communicating, 2);
    Mailboxes mailboxes;
    std::vector<std::future<Values>> results(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
        results[rank] = std::async(std::launch::async, [&, rank] {
            const cgc_transport transport = mailboxes.transport(rank, ranks);
            BoundGraph bound(program, cpu_device());
            return communicate(bound, &transport, rank, ranks, n);
        });
    }
    for (int rank = 0; rank < ranks; ++rank) CHECK(results[rank].get() == communicated(rank, ranks, n));

    const cgc_transport untagged{};
    BoundGraph bound(program, cpu_device());
    CHECK_THROWS_WITH(communicate(bound, &untagged, 0, 1, n), ContainsSubstring("the address of a cgc_transport"));
}

TEST_CASE_METHOD(OnGpu, "one rank communicates through NCCL", "[libraries][gpu]") {
    const auto nccl = libraries::SharedLibrary::open("libnccl.so.2");
    void* comm = nullptr;
    const int first_gpu = 0;
    REQUIRE(nccl.call("ncclCommInitAll", &comm, 1, &first_gpu) == 0);
    {
        BoundGraph bound(compile_text(communicating, 2), device);
        for (const int n : {5, 1000, 0, 6}) CHECK(communicate(bound, comm, 0, 1, n) == communicated(0, 1, n));
        CHECK_THROWS_WITH(communicate(bound, comm, 0, 2, 5), ContainsSubstring("ranks are 0 to 0"));
    }
    {
        BoundGraph looping(compile_text(R"(
            import "cgc/nccl.cg";
            graph g(uint64_t comm, in int trips, inout int x[2]) {
                for (int trip = 0; trip < trips; trip++) nccl_send_receive_i32(comm, 1, x, 0, x + 1, 0);
            })"),
                           device);
        looping.graph().set("comm", reinterpret_cast<uint64_t>(comm));
        CHECK_THROWS_WITH(looping.graph().launch(), ContainsSubstring("under device control flow"));
    }
    CHECK(nccl.call("ncclCommDestroy", comm) == 0);
}

TEST_CASE_METHOD(OnGpu, "a rank whose arrays move doesn't call NCCL again", "[libraries][gpu]") {
    const auto nccl = libraries::SharedLibrary::open("libnccl.so.2");
    void* comm = nullptr;
    const int first_gpu = 0;
    REQUIRE(nccl.call("ncclCommInitAll", &comm, 1, &first_gpu) == 0);
    {
        Graph graph(compile_text(R"(
            import "cgc/nccl.cg";
            graph g(uint64_t comm, size n <= 2, in int x[2], inout int y[2], inout int z[2], int row) {
                int rows[8][2];
                nccl_send_receive_i32(comm, n, x, 0, rows[row], 0);
                nccl_send_receive_i32(comm, n, rows[row], 0, y, 0);
                nccl_all_reduce_sum_i32(comm, n, y, z);
                nccl_broadcast_i32(comm, n, z, 0);
            })"),
                    device);
        graph.set("comm", reinterpret_cast<uint64_t>(comm));
        std::deque<Integers> arrays;
        const auto launch = [&](int n, int row) {
            graph.set("n", n);
            graph.set("row", row);
            graph.bind("x", arrays.emplace_back(device, Values{row, 10 + row}).memory);
            graph.bind("y", arrays.emplace_back(device, Values(2)).memory);
            graph.bind("z", arrays.emplace_back(device, Values(2)).memory);
            graph.launch();
            return arrays.back().read();
        };
        CHECK(launch(2, 1) == Values{1, 11});
        // In an open group NCCL puts off what it is asked, so a call that was recorded again would do nothing.
        REQUIRE(nccl.call("ncclGroupStart") == 0);
        CHECK(launch(2, 2) == Values{2, 12});
        graph.raw();  // Builds it again.
        CHECK(launch(2, 3) == Values{3, 13});
        REQUIRE(nccl.call("ncclGroupEnd") == 0);
        CHECK(launch(1, 4) == Values{4, 0});
        graph.launch_stepwise();
        CHECK(launch(2, 5) == Values{5, 15});
    }
    CHECK(nccl.call("ncclCommDestroy", comm) == 0);
}

TEST_CASE_METHOD(OnGpu, "a graph that uses the libraries is destroyed within a capture", "[libraries][gpu]") {
    const Program program = compile_text(self_checking, 2);
    // The second takes over the handle of the first.
    for (const int n : {10000, 10007}) {
        std::optional<BoundGraph> bound(std::in_place, program, device);
        launch_at(*bound, n);
        check_launches(*bound, 1);
        REQUIRE(driver().cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
        bound.reset();
        CUgraph captured = nullptr;
        CHECK(driver().cuStreamEndCapture(stream.get(), &captured) == CUDA_SUCCESS);
        const gpu::Owned<CUgraph> owner(captured);
    }
}

TEST_CASE_METHOD(OnGpu, "instances that run at once share no workspace or plan", "[libraries][gpu]") {
    const Program program = compile_text(self_checking, 2);
    std::vector<std::future<BoundGraph>> threads(4);
    for (int i = 0; i < 4; ++i) {
        threads[i] = std::async(std::launch::async, [&, i] {
            const OnGpu own;
            BoundGraph bound(program, own.device);
            // Planning most of these lengths would break the other threads' recordings, if it didn't wait for them.
            for (int launch = 0; launch < 200; ++launch)
                launch_at(bound, 100003 + i / 2 + launch / 40, own.stream.get());
            bound.graph().synchronize();
            return bound;
        });
    }
    for (auto& thread : threads) {
        BoundGraph bound = thread.get();
        check_launches(bound, 200);
    }
}

TEST_CASE_METHOD(OnGpu, "plans and workspaces last as long as what was recorded with them", "[libraries][gpu]") {
    BoundGraph bound(compile_text(self_checking, 2), device);
    // Nothing has been launched, so the handles and plans are made during this capture.
    REQUIRE(driver().cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
    CHECK_NOTHROW(launch_at(bound, 10000, stream.get()));
    CUgraph captured = nullptr;
    REQUIRE(driver().cuStreamEndCapture(stream.get(), &captured) == CUDA_SUCCESS);
    CUgraphExec instantiated = nullptr;
    REQUIRE(driver().cuGraphInstantiate(&instantiated, gpu::Owned<CUgraph>(captured).get(), 0) == CUDA_SUCCESS);
    const gpu::Owned<CUgraphExec> executable(instantiated);

    int launches = 0;
    for (int n = 1; n <= 1 << 23; n *= 2) {
        for (int repeat = 0; repeat < 10; ++repeat, ++launches) launch_at(bound, n, stream.get());
    }
    REQUIRE(driver().cuGraphLaunch(instantiated, stream.get()) == CUDA_SUCCESS);
    device.synchronize(stream.get());
    check_launches(bound, launches + 1);
}

TEST_CASE_METHOD(OnGpu, "the libraries work in a stepwise launch", "[libraries][gpu]") {
    BoundGraph bound(compile_text(self_checking, 2), device);
    bound.graph().set("n", 10007);
    bound.graph().set("seed", 1);
    bound.graph().launch_stepwise(stream.get(), {});
    launch_at(bound, 10007);
    check_launches(bound, 2);
}

TEST_CASE_METHOD(OnGpu, "plans that nothing uses are freed", "[libraries][gpu][memory]") {
    BoundGraph bound(compile_text(self_checking, 2), device);
    // With a large prime factor, each plan holds megabytes.
    const auto launch_each = [&](int first, int last) {
        for (int k = first; k < last; ++k) launch_at(bound, 1009 * (500 - k));
        bound.graph().synchronize();
        return free_bytes();
    };
    const size_t after_20 = launch_each(0, 20), after_60 = launch_each(20, 60);
    CHECK(after_20 < after_60 + (size_t{64} << 20));
    check_launches(bound, 60);
}

TEST_CASE_METHOD(OnGpu, "arrays may have more elements than an int counts", "[libraries][gpu][memory]") {
    if (free_bytes() < size_t{60} << 30) {
        WARN("skipped: this needs 60 GiB of GPU memory");
        return;
    }
    BoundGraph bound(compile_text(R"(
        import "cgc/blas.cg";
        import "cgc/cub.cg";
        import "cgc/fft.cg";
        graph g(size n = (1LL << 31) + 4096, out int faults[4]) {
            uint32_t x[n];
            float y[n], two[8][8];
            forall (i < n) x[i] = 1;
            cub_exclusive_sum_u32(n, x, x);
            faults[0] = reduce(max, i < n: int(x[i] != i));
            cub_sort_u32(n, x, true);
            faults[1] = reduce(max, i < n: int(x[i] != n - 1 - i));
            forall (i < n) ((float*)x)[i] = i % 1001;
            forall (i < 8, j < 8) two[i][j] = i == j ? 2 : 0;
            blas_matmul_f32(n / 8, 8, 8, (float*)x, false, two, false, y);
            faults[2] = reduce(max, i < n: int(y[i] != i % 1001 * 2));
            float2 spectra[n / 64][33];
            forall (i < n) y[i] = i / 64 % 1001;
            fft_real_forward_1d_f32(n / 64, 64, y, spectra);
            faults[3] = reduce(max, i < n / 64: int(spectra[i][0].x != i % 1001 * 64));
        })",
                                  2),
                     device);
    bound.graph().launch();
    CHECK(bound.values<int>("faults") == Values(4));
}
