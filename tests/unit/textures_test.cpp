// What the runtime does for texture objects. tests/cg has what they read.
#include "runtime/gpu/driver.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/launching.hpp"

using namespace cgc;
using namespace cgc::test;
using Values = std::vector<int>;

namespace {

constexpr const char* first_texel = R"(
    graph g(in int x[128], inout int sum) {
        auto texture = make_texture(x);
        forall (i < 1) sum += tex1Dfetch<int>(texture, 0);
    })";

/// Rows of 128 elements, each of which holds its row's number.
Values numbered_rows(int count) {
    Values values;
    for (int row = 0; row < count; ++row) values.insert(values.end(), 128, row);
    return values;
}

format::Image read(const std::string& bytes) { return format::deserialize(std::as_bytes(std::span(bytes)), "a.cgb"); }

}  // namespace

TEST_CASE("a texture follows the array that is bound", "[runtime]") {
    const Program program(read(format::serialize(compile_text(first_texel).image())));
    for (const Device& device : devices()) {
        // More than a GPU keeps objects for, with launches in flight.
        constexpr int rows = 1100;
        const Integers x(device, numbered_rows(rows)), sum(device, {0});
        Graph graph(program, device);
        graph.bind("sum", sum.memory);
        for (ptrdiff_t turn = 0; turn < ptrdiff_t{2} * rows; ++turn) {
            graph.bind("x", x.data() + turn % rows * 128, 128);
            graph.launch();
        }
        graph.synchronize();
        CHECK(sum.read() == Values{rows * (rows - 1)});
    }
}

TEST_CASE("only a file with textures needs a newer runtime, and their formats are checked", "[format]") {
    format::Image image = compile_text(first_texel).image();
    CHECK(format::serialize(image)[4] == 2);
    CHECK(format::serialize(compile_text("graph g(out int y) { y = 1; }").image())[4] == 1);
    std::ranges::find(image.variants[0].expressions, format::Op::texture, &format::Expression::op)->index = 0;
    CHECK_THROWS_WITH(read(format::serialize(image)), ContainsSubstring("a texture has an unknown format"));
}

TEST_CASE("a checked run finds a fetch of what the same kernel wrote", "[cpu]") {
    const Device device = checking_cpu_device(1);
    Graph graph(compile_text(R"(
        kernel stale(cudaTextureObject_t view, int* x) { x[0] = 7; x[1] = tex1Dfetch<int>(view, 0); }
        graph g(inout int x[2]) { stale<<<1, 1>>>(make_texture(x), x); })"),
                device);
    const Integers x(device, {0, 0});
    graph.bind("x", x.memory);
    CHECK_THROWS_WITH(graph.launch(), ContainsSubstring("texture fetch of x[0], which this kernel has written"));
}

TEST_CASE("a GPU refuses a misaligned texture, and a capture keeps its own", "[runtime][gpu]") {
    const Device device = Device::gpu();
    const Integers x(device, numbered_rows(1100)), sum(device, {0});
    Graph graph(compile_text(first_texel), device);
    graph.bind("sum", sum.memory);
    graph.bind("x", x.data() + 4, 128);
    CHECK_THROWS_WITH(graph.launch(), ContainsSubstring("'x' is read through a texture, so it must be aligned to 512"));

    CUcontext context = nullptr;
    gpu::check(gpu::driver().cuDevicePrimaryCtxRetain(&context, 0), "open the GPU");
    const gpu::ContextScope scope(context);
    const gpu::Owned<CUstream> stream = gpu::create_stream();
    REQUIRE(gpu::driver().cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
    graph.bind("x", x.data() + 128, 128);
    graph.launch(stream.get());
    CUgraph captured = nullptr;
    REQUIRE(gpu::driver().cuStreamEndCapture(stream.get(), &captured) == CUDA_SUCCESS);
    const gpu::Owned<CUgraph> owned(captured);
    CUgraphExec executable = nullptr;
    REQUIRE(gpu::driver().cuGraphInstantiate(&executable, captured, 0) == CUDA_SUCCESS);
    const gpu::Owned<CUgraphExec> owned_executable(executable);

    for (ptrdiff_t row = 2; row < 1100; ++row) {
        graph.bind("x", x.data() + row * 128, 128);
        graph.launch(stream.get());
    }
    REQUIRE(gpu::driver().cuGraphLaunch(executable, stream.get()) == CUDA_SUCCESS);
    device.synchronize(stream.get());
    CHECK(sum.read() == Values{1100 * 1099 / 2});
}
