// The graph is compiled at start-up, for a size from the command line. Later runs find it in the cache.
#include <cgc/cpu.hpp>
#include <cgc/jit.hpp>
#include <cstdio>

int main(int argc, char** argv) try {
    const char* limit = argc > 1 ? argv[1] : "1000";
    // clang-format off
    const cgc::Program program = cgc::jit_source(R"(
        graph primes(size n, out int count) {
            bool composite[n + 1];
            forall (i < n + 1) composite[i] = i < 2;
            for (int p = 2; p * p <= n; p++) {
                if (!composite[p]) forall (k < n / p - p + 1) composite[(p + k) * p] = true;
            }
            count = reduce(+, i < n + 1: int(!composite[i]));
        })", {.values = {{"n", limit}}});
    // clang-format on

    const cgc::Device device = cgc::Device::find_gpu() ? cgc::Device::current() : cgc::cpu_device();
    const cgc::Memory count(device, sizeof(int));
    cgc::Graph graph{program, device};
    graph.bind("count", count.data<int>(), 1);
    graph.launch();

    int found = 0;
    count.download(&found, sizeof found);
    std::printf("%d primes up to %s, counted on %s\n", found, limit, device.info().name.c_str());
} catch (const cgc::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
