// What the runtime and the JIT cost an application. usage: cgc_bench_runtime [ROUNDS]
#include <dlfcn.h>
#include <fmt/format.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cgc/jit.hpp>
#include <chrono>

#include "runtime/gpu/backend.hpp"
#include "runtime/jit/cache.hpp"
#include "tests/support/scratch.hpp"

namespace {

using cgc::gpu::driver;

std::atomic<size_t> allocations;

template <class Action>
double microseconds(const Action& action) {
    const auto start = std::chrono::steady_clock::now();
    action();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

/// The median time of five processes, in milliseconds.
double time_processes(const std::function<std::vector<std::string>(int)>& command) {
    std::vector<double> times;
    for (int run = 0; run < 5; ++run) {
        std::vector<std::string> words = command(run);
        std::vector<char*> pointers(words.size() + 1);
        std::transform(words.begin(), words.end(), pointers.begin(), [](std::string& word) { return word.data(); });
        times.push_back(microseconds([&] {
            pid_t child = 0;
            int status = 0;
            if (posix_spawnp(&child, pointers[0], nullptr, nullptr, pointers.data(), environ) != 0 ||
                waitpid(child, &status, 0) != child || status != 0) {
                throw std::runtime_error(words[0] + " failed, or is not on the PATH");
            }
        }));
    }
    return median(times) / 1e3;
}

/// The child of `measure_jit`. Fails if a hit loads the compiler, or a miss doesn't.
int compile_once(const std::string& expected, const std::string& path, const std::string& size) {
    cgc::jit(path, {.values = {{"n", size}}, .architectures = {"sm_90"}});
    return (dlopen("libcgc_compiler.so", RTLD_LAZY | RTLD_NOLOAD) != nullptr) == (expected == "--miss") ? 0 : 1;
}

void measure_jit(const cgc::test::Scratch& scratch) {
    std::string kernels, launches;
    for (int k = 0; k < 20; ++k) {
        kernels += fmt::format(
            "__global__ void step{0}(const float* x, float* y, int n) {{\n"
            "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
            "    if (i < n) y[i] = sqrtf(fabsf(x[i])) * {0}.5f + x[{1}];\n}}\n",
            k, k % 2 == 0 ? "max(i - 1, 0)" : "i");
        launches += fmt::format("    step{}<<<ceil_div(n, 256), 256>>>({}, n);\n", k, k % 2 == 0 ? "x, t" : "t, x");
    }
    const std::string source = scratch.write("steps.cu", kernels);
    const std::string graph =
        scratch.write("steps.cg", "import \"steps.cu\";\ngraph steps(size n, inout float x[n]) {\n    float t[n];\n" +
                                      launches + "}\n");
    const auto self = [&](const char* expected, int first_size) {
        return time_processes([&](int run) -> std::vector<std::string> {
            return {"/proc/self/exe", expected, graph, std::to_string(first_size + run)};
        });
    };
    self("--miss", 1000);  // Makes the precompiled header.
    fmt::print("20 kernels, whole process: cache miss {:.0f} ms\n", self("--miss", 100000));
    fmt::print("20 kernels, whole process: cache hit {:.1f} ms\n", self("--hit", 100000));
    fmt::print("20 kernels, whole process: nvcc -cubin {:.0f} ms\n",
               time_processes([&](int) -> std::vector<std::string> {
                   return {"nvcc", "-cubin", "-arch=sm_90", source, "-o", scratch / "steps.cubin"};
               }));
}

struct Workload {
    static constexpr int size = 4096;

    cgc::Graph instantiate() const {
        cgc::Graph graph(program, device);
        graph.bind("x", x);
        return graph;
    }

    cgc::Device device = cgc::Device::gpu();
    cgc::gpu::ContextScope scope{static_cast<cgc::gpu::Backend&>(device.backend()).context()};
    cgc::gpu::Owned<CUstream> stream = cgc::gpu::create_stream();
    cgc::Memory x{device, size * sizeof(float)};
    cgc::Program program = cgc::jit_source(R"(
        graph work(size n, inout float x[n], float a = 1, int trips = 2) {
            state float history[n];
            host float staged[n];
            float t[n];
            forall (i < n) t[i] = a * x[n - 1 - i] + history[i];
            for (int k = 0; k < trips; k++) forall (i < n) history[i] += t[n - 1 - i];
            copy(staged, history);
            copy(x, staged);
        })",
                                           {.values = {{"n", size}}, .level = 1});
};

void measure_launch(const Workload& work) {
    cgc::Graph graph = work.instantiate();
    CUgraphExec executable = graph.raw_executable();
    CUstream stream = work.stream.get();
    const auto launch = driver().cuGraphLaunch;
    std::vector<double> direct, unchanged, changed;
    size_t allocated = 0;
    const auto batch = [&](const auto& call) {
        constexpr int calls = 20;
        const size_t before = allocations;
        const double time = microseconds([&] {
            for (int i = 0; i < calls; ++i) call(i);
        });
        allocated += allocations - before;
        work.device.synchronize(stream);
        return time / calls;
    };
    for (int round = 0; round < 500; ++round) {
        direct.push_back(batch([&](int) { launch(executable, stream); }));
        unchanged.push_back(batch([&](int) { graph.launch(stream); }));
    }
    fmt::print("launch call: cuGraphLaunch {:.2f} us, Graph::launch {:.2f} us, {} allocations\n", median(direct),
               median(unchanged), allocated);
    changed.resize(100);
    std::generate(changed.begin(), changed.end(), [&] {
        return batch([&](int i) {
            graph.set("a", i);
            graph.launch(stream);
        });
    });
    fmt::print("launch call: with a new scalar {:.2f} us\n", median(changed));
}

/// A chain of launches that all take one scalar, with and without the table that shares it.
void measure_scalar(const Workload& work, int nodes, int least_readers) {
    const std::string source = R"(
        kernel step(const float* x, float* y, int position, int n) {
            const int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = x[(97u * i + position) % n] + 1;
        }
        graph chain(size nodes, size n, inout float x[n], int position = 0) {
            float t[n];
            for (int k = 0; k < nodes / 2; k++) {
                step<<<n / 256, 256>>>(x, t, position, n);
                step<<<n / 256, 256>>>(t, x, position + k, n);
            }
        })";
    const cgc::format::Request request{
        .path = "chain.cg",
        .text = source,
        .values = {{"nodes", std::to_string(nodes)}, {"n", std::to_string(Workload::size)}},
        .architectures = {"native"},
        .steering = {.choices = {{"shared_scalars", least_readers}, {"plan_chains", 0}}}};
    cgc::Graph graph(cgc::Program(cgc::cache::compile(request).image), work.device);
    graph.bind("x", work.x);
    std::array<std::vector<double>, 2> calls, launches;
    for (int round = 0; round < 1000; ++round) {
        const bool changes = round / 10 % 2 != 0;
        launches[changes].push_back(microseconds([&] {
            calls[changes].push_back(microseconds([&] {
                if (changes) graph.set("position", round);
                graph.launch(work.stream.get());
            }));
            work.device.synchronize(work.stream.get());
        }));
    }
    fmt::print("{:4} nodes, scalar {}: the call {:.1f} us, with a new value {:.1f}; to the end {:.1f} and {:.1f}\n",
               graph.nodes().size(), least_readers == 0 ? "passed" : "shared", median(calls[0]), median(calls[1]),
               median(launches[0]), median(launches[1]));
}

void measure_leaks(const Workload& work, int rounds) {
    const auto run = [&](int count) {
        const double time = microseconds([&] {
            for (int i = 0; i < count; ++i) work.instantiate().launch(work.stream.get());
        });
        size_t available = 0, total = 0, pages = 0;
        cgc::gpu::check(driver().cuMemGetInfo(&available, &total), "read the free memory");
        std::ifstream("/proc/self/statm") >> pages >> pages;
        const auto heap = mallinfo2();
        fmt::print(
            "after {:5} more rounds of create, launch, destroy ({:.0f} us each): heap {} KiB, resident {} KiB, device "
            "{} KiB\n",
            count, time / count, (heap.uordblks + heap.hblkhd) >> 10, pages * getpagesize() >> 10,
            (total - available) >> 10);
    };
    for (const int count : {200, rounds / 2, rounds / 2}) run(count);
}

}  // namespace

void* operator new(size_t bytes) {
    ++allocations;
    if (void* data = std::malloc(bytes)) return data;
    throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* data) noexcept { std::free(data); }
[[gnu::noinline]] void operator delete(void* data, size_t) noexcept { std::free(data); }

int main(int argc, char** argv) try {
    if (argc == 4) return compile_once(argv[1], argv[2], argv[3]);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const cgc::test::Scratch scratch;
    setenv("CGC_CACHE_DIR", (scratch / "cache").c_str(), 1);
    if (const auto gpu = cgc::Device::find_gpu()) {
        fmt::print("{}\n", gpu->name);
        const Workload work;
        measure_launch(work);
        for (const int nodes : {10, 30, 100, 500}) {
            for (const int least_readers : {0, 10}) measure_scalar(work, nodes, least_readers);
        }
        measure_leaks(work, argc > 1 ? std::stoi(argv[1]) : 10000);
    } else {
        fmt::print("skipped, no GPU: launches and leaks\n");
    }
    measure_jit(scratch);
} catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
