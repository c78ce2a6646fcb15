// Graph's behaviour, on the CPU device and also on the GPU where there is one.
#include <cgc/cgc.h>

#include <thread>

#include "runtime/core/calls.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/launching.hpp"

using namespace cgc;
using namespace cgc::test;
using Values = std::vector<int>;

namespace {

const Program& affine() {
    static const Program program = compile_text(R"(
        kernel apply(const int* x, int* y, int a, int b, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = a * x[i] + b;
        }
        graph affine(size n <= 8, size k = 4, in int x[n], out int y[n], out int copied[n], out int filled[k],
                     int a, short b = 1) {
            require(a != 13, "a is unlucky");
            apply<<<ceil_div(n, 2), 2>>>(x, y, a, b, n);
            copy(copied, y, n);
            fill(filled, a);
        })");
    return program;
}

const Program& counter() {
    static const Program program = compile_text(R"(
        cuda { __device__ int launches; }
        kernel count(int* result) { *result = ++launches; }
        graph counter(out int result[2], int step) {
            state int total;
            total += step;
            result[0] = total;
            count<<<1, 1>>>(result + 1);
        })");
    return program;
}

struct Affine {
    explicit Affine(const Device& device)
        : x(device, {1, 2, 3, 4, 5, 6, 7, 8}),
          y(device, Values(8)),
          copied(device, Values(8)),
          filled(device, Values(4)),
          graph(affine(), device) {
        graph.bind("x", x.data(), 8);
        graph.bind("y", y.data(), 8);
        graph.bind("copied", copied.data(), 8);
        graph.bind("filled", filled.data(), 4);
    }

    void run(int n, int a) {
        graph.set("n", n);
        graph.set("a", a);
        graph.launch();
        graph.synchronize();
    }

    Integers x, y, copied, filled;
    Graph graph;
};

}  // namespace

TEST_CASE("a program describes its parameters", "[runtime]") {
    const auto& parameters = affine().parameters();
    REQUIRE(parameters.size() == 8);
    CHECK(parameters[0].kind == Parameter::Kind::bounded_size);
    CHECK(parameters[0].size == 8);
    CHECK(affine().parameter("x").shape == std::vector<int64_t>{8});
    CHECK(affine().parameter("b").type.size == 2);
    CHECK(affine().parameter("b").has_default);
    CHECK_FALSE(affine().parameter("a").has_default);
    CHECK_THROWS_WITH(affine().parameter("z"), ContainsSubstring("no parameter 'z'; it has n, k, x"));
}

TEST_CASE("bad arguments are refused before anything runs", "[runtime]") {
    for (const Device& device : devices()) {
        INFO(device.info().name);
        Affine run(device);
        Graph& graph = run.graph;
        int* y = run.y.data();
        CHECK_THROWS_WITH(graph.launch(), ContainsSubstring("set the value of 'n', set the value of 'a'"));
        CHECK_THROWS_WITH(graph.bind("y", run.y.memory.data<float>(), 8), ContainsSubstring("one of float"));
        CHECK_THROWS_WITH(graph.bind("y", static_cast<const int*>(y), 8), ContainsSubstring("const memory"));
        CHECK_THROWS_WITH(graph.bind("y", y + 1, 7), ContainsSubstring("aligned to 16 bytes; compile with --align 4"));
        CHECK_THROWS_WITH(graph.bind("y", static_cast<int*>(nullptr), 8), ContainsSubstring("null pointer"));
        CHECK_THROWS_WITH(graph.bind("filled", y, 8), ContainsSubstring("has 4 elements, but was bound to 8"));
        CHECK_THROWS_WITH(graph.bind("a", y, 1), ContainsSubstring("not an array"));
        CHECK_THROWS_WITH(graph.set("y", 1), ContainsSubstring("is an array"));
        CHECK_THROWS_WITH(graph.set("n", 9), ContainsSubstring("from 0 to 8, not 9"));
        CHECK_THROWS_WITH(graph.set("n", -1), ContainsSubstring("from 0 to 8"));
        CHECK_THROWS_WITH(graph.set("k", 5), ContainsSubstring("fixed at 4"));
        CHECK_THROWS_WITH(graph.set("b", 40000), ContainsSubstring("doesn't fit"));
        CHECK_THROWS_WITH(graph.set("a", 0.5), ContainsSubstring("doesn't fit"));
        CHECK_THROWS_WITH(graph.set("a", ~uint64_t{0}), ContainsSubstring("doesn't fit"));
        CHECK_THROWS_WITH(graph.set_bytes("a", "12", 2), ContainsSubstring("a type of 2 bytes"));
        CHECK_THROWS_WITH(run.run(8, 13), ContainsSubstring("test.cg:8:") && ContainsSubstring("a is unlucky"));

        graph.bind("copied", run.copied.data(), 4);
        CHECK_THROWS_WITH(run.run(5, 2), ContainsSubstring("'copied' has 5 elements, but was bound to 4"));
        graph.bind("copied", run.copied.data(), 8);
        graph.bind("filled", run.x.data() + 4, 4);
        CHECK_THROWS_WITH(run.run(5, 2), ContainsSubstring("'filled' is written, so it may not overlap 'x'"));
        CHECK(run.y.read() == Values(8));

        run.run(4, 2);
        CHECK(run.x.read() == Values{1, 2, 3, 4, 2, 2, 2, 2});
        CHECK(run.copied.read() == Values{3, 5, 7, 9, 0, 0, 0, 0});
    }
}

TEST_CASE("a bounded size may start at zero, and return to it", "[runtime]") {
    for (const Device& device : devices()) {
        INFO(device.info().name);
        Affine run(device);
        run.graph.bind("y", static_cast<int*>(nullptr), 0);
        run.run(0, 5);
        CHECK(run.filled.read() == Values(4, 5));
        run.graph.bind("y", run.y.data(), 8);
        run.run(3, 10);
        CHECK(run.copied.read() == Values{11, 21, 31, 0, 0, 0, 0, 0});
        run.run(0, 7);
        CHECK(run.y.read() == Values{11, 21, 31, 0, 0, 0, 0, 0});
        run.graph.set("b", -1);
        run.run(7, 1);
        CHECK(run.copied.read() == Values{0, 1, 2, 3, 4, 5, 6, 0});
        CHECK(run.graph.shape("y") == std::vector<int64_t>{7});
        run.graph.unset("b");
        run.run(1, 1);
        CHECK(run.copied.read()[0] == 2);
    }
}

TEST_CASE("launches queued back to back each see their own arguments", "[runtime]") {
    for (const Device& device : devices()) {
        INFO(device.info().name);
        constexpr int launches = 40;
        const Integers results(device, Values(12 * launches));
        Affine run(device);
        Values expected(12 * launches);
        for (int i = 0; i < launches; ++i) {
            const int n = (i + 1) % 9, a = 100 + i;
            run.graph.set("n", n);
            run.graph.set("a", a);
            run.graph.bind("copied", results.data() + 12 * i, 8);
            run.graph.bind("filled", results.data() + 12 * i + 8, 4);
            run.graph.launch();
            for (int k = 0; k < n; ++k) expected[12 * i + k] = a * (k + 1) + 1;
            std::fill_n(&expected[12 * i + 8], 4, a);
        }
        CHECK(results.read() == expected);
    }
}

TEST_CASE("each instance has its own state and variables, on any thread", "[runtime]") {
    for (const Device& device : devices()) {
        INFO(device.info().name);
        std::vector<Values> before_reset(3), after_reset(3);
        std::vector<std::jthread> threads;
        threads.reserve(3);
        for (int t = 0; t < 3; ++t) {
            threads.emplace_back([&, t] {
                const Integers result(device, {0, 0});
                Graph graph(counter(), device);
                graph.bind("result", result.memory);
                graph.set("step", t + 2);
                for (int i = 0; i < 20; ++i) graph.launch();
                before_reset[t] = result.read();
                graph.reset();
                graph.launch();
                after_reset[t] = result.read();
            });
        }
        threads.clear();
        CHECK(before_reset == std::vector<Values>{{40, 20}, {60, 20}, {80, 20}});
        CHECK(after_reset == std::vector<Values>{{2, 21}, {3, 21}, {4, 21}});
    }
}

TEST_CASE("a host node sees each launch's values, and its failure is reported", "[runtime]") {
    const Program program = compile_text(R"(
        extern host note(size n, in host int seen[n], int tag, double weight);
        graph noted(size n = 2, in int x[n], int tag) {
            host int staged[n];
            copy(staged, x);
            note(n, staged, tag, 0.5);
        })");
    const auto note = +[](void*, void* user, int64_t n, const int* seen, int tag, double weight) {
        static_cast<Values*>(user)->push_back(tag + static_cast<int>(seen[n - 1] * weight));
        return tag < 0 ? 7 : 0;
    };
    for (const Device& device : devices()) {
        INFO(device.info().name);
        Values noted, expected;
        const Integers x(device, {0, 2000});
        Graph graph(program, device);
        graph.bind("x", x.memory);
        graph.set("tag", 0);
        CHECK_THROWS_WITH(graph.launch(), ContainsSubstring("provide the extern 'note'"));
        CHECK_THROWS_WITH(graph.provide(
                              "note", +[](void*, void*, int, const int*, int, double) { return 0; }),
                          ContainsSubstring("passes 'n' as long, but the function takes int"));
        graph.provide("note", note, &noted);
        for (int i = 0; i < 50; ++i) {
            graph.set("tag", i / 2);
            graph.launch();
            expected.push_back(1000 + i / 2);
        }
        graph.synchronize();
        CHECK(noted == expected);

        graph.set("tag", -1);
        const auto finish = [&] {
            graph.launch();
            graph.synchronize();
        };
        CHECK_THROWS_WITH(finish(), "extern 'note' failed with status 7");
        graph.set("tag", 1);
        CHECK_NOTHROW(finish());
    }
}

TEST_CASE("an extern gets any mix of parameters, past the registers too", "[runtime]") {
    format::Extern declared{.name = "mixed"};
    float floats[10];
    int8_t bytes[10];
    std::vector<void*> arguments;
    for (int i = 0; i < 10; ++i) {
        declared.parameters.push_back({.type = {"float", 4, 4, format::ScalarType::f32}});
        declared.parameters.push_back({.type = {"signed char", 1, 1, format::ScalarType::i8}});
        arguments.push_back(&(floats[i] = static_cast<float>(i)));
        arguments.push_back(&(bytes[i] = static_cast<int8_t>(-i)));
    }
    using B = int8_t;
    const auto mixed = +[](void*, void* user, float f0, B b0, float f1, B b1, float f2, B b2, float f3, B b3, float f4,
                           B b4, float f5, B b5, float f6, B b6, float f7, B b7, float f8, B b8, float f9, B b9) {
        auto& seen = *static_cast<std::pair<std::vector<float>, std::vector<B>>*>(user);
        seen = {{f0, f1, f2, f3, f4, f5, f6, f7, f8, f9}, {b0, b1, b2, b3, b4, b5, b6, b7, b8, b9}};
        return 0;
    };
    std::pair<std::vector<float>, std::vector<B>> seen;
    core::call_extern(declared, {reinterpret_cast<void (*)()>(mixed), &seen}, nullptr, arguments.data());
    CHECK(seen.first == std::vector<float>(floats, floats + 10));
    CHECK(seen.second == std::vector<B>(bytes, bytes + 10));
}

TEST_CASE("nodes are listed with their present shapes", "[runtime]") {
    for (const Device& device : devices()) {
        Affine run(device);
        run.run(8, 1);
        run.run(5, 1);
        const auto nodes = run.graph.nodes();
        const auto apply = std::ranges::find(nodes, "apply", &NodeInfo::name);
        REQUIRE(apply != nodes.end());
        CHECK(apply->index == apply - nodes.begin());
        CHECK(apply->kind == NodeInfo::Kind::kernel);
        CHECK(apply->grid == std::array<int64_t, 3>{3, 1, 1});
        CHECK(apply->block == std::array<uint32_t, 3>{2, 1, 1});
        const bool gpu = device.info().is_gpu;
        CHECK((apply->registers > 0) == gpu);
        CHECK((apply->handle != nullptr) == gpu);
        CHECK((run.graph.raw() != nullptr) == gpu);
        run.run(2, 3);
        CHECK(run.y.read() == Values{4, 7, 4, 5, 6, 7, 8, 9});
    }
}

TEST_CASE("the C API runs a graph and reports failures", "[runtime]") {
    const std::string bytes = counter().bytes();
    cgc_program* program = nullptr;
    CHECK(cgc_program_from_bytes(bytes.data(), 100, &program) == CGC_ERROR_PROGRAM);
    CHECK_THAT(cgc_last_error(), ContainsSubstring("truncated"));
    CHECK(cgc_jit_source("graph (", "inline.c", 7, nullptr, &program) == CGC_ERROR_PROGRAM);
    CHECK_THAT(cgc_last_error(), ContainsSubstring("inline.c:7:"));
    CHECK(cgc_graph_launch(nullptr, nullptr) == CGC_ERROR_USAGE);
    REQUIRE(cgc_program_from_bytes(bytes.data(), bytes.size(), &program) == CGC_SUCCESS);

    cgc_parameter parameter{};
    REQUIRE(cgc_program_parameter(program, 0, &parameter) == CGC_SUCCESS);
    CHECK(parameter.kind == CGC_OUT);
    CHECK(parameter.shape[0] == 2);

    cgc_device* device = nullptr;
    cgc_memory* memory = nullptr;
    cgc_graph* graph = nullptr;
    REQUIRE((Device::find_gpu() ? cgc_device_gpu(0, &device) : cgc_device_cpu(0, 0, &device)) == CGC_SUCCESS);
    REQUIRE(cgc_memory_create(device, 8, 0, &memory) == CGC_SUCCESS);
    REQUIRE(cgc_graph_create(program, device, &graph) == CGC_SUCCESS);
    cgc_program_destroy(program);
    cgc_device_destroy(device);
    CHECK(cgc_graph_bind(graph, "result", cgc_memory_data(memory), 2, {CGC_FLOAT, 4, 1}) == CGC_ERROR_PROGRAM);
    CHECK(cgc_graph_bind(graph, "result", cgc_memory_data(memory), 2, {CGC_INT, 4, 1}) == CGC_SUCCESS);
    CHECK(cgc_graph_set_int(graph, "step", 9) == CGC_SUCCESS);
    CHECK(cgc_graph_launch(graph, nullptr) == CGC_SUCCESS);
    Values result(2);
    CHECK(cgc_memory_download(memory, result.data(), 8, 0) == CGC_SUCCESS);
    CHECK(result == Values{9, 1});
    const cgc_node* nodes = nullptr;
    size_t count = 0;
    REQUIRE(cgc_graph_nodes(graph, &nodes, &count) == CGC_SUCCESS);
    CHECK(std::any_of(nodes, nodes + count, [](const cgc_node& node) { return node.name == std::string("count"); }));
    cgc_graph_destroy(graph);
    cgc_memory_destroy(memory);
}
