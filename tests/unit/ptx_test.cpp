// What only the generated PTX shows: no run on the CPU device could tell.
#include "compiler/compile.hpp"
#include "tests/support/catch.hpp"

using namespace cgc;

namespace {

/// The code of each node, in order.
std::vector<std::string> ptx_of_nodes(const format::Variant& variant) {
    std::vector<std::string> bodies;
    for (const format::Node& node : variant.nodes) {
        const format::Symbol& kernel = variant.kernels.at(node.index);
        const std::string& ptx = variant.modules.at(kernel.module).code;
        const size_t start = ptx.find(".entry " + kernel.name + "(");
        REQUIRE(start != std::string::npos);
        bodies.push_back(ptx.substr(start, ptx.find("\n}\n", start) - start));
    }
    return bodies;
}

constexpr const char* program = R"(
kernel guard(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
kernel early_return(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    y[i] = x[i] + 3;
}
kernel grid_stride(const float* x, float* y, float angle, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = x[i] * __sinf(angle);
}
kernel tiles(const float* x, float* y, int w, int h) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < w && row < h) y[row * w + column] = x[row * w + column] - 1;
}
kernel mirror(const float* __restrict__ x, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[n - 1 - i];
}
kernel reverse(const float* __restrict__ x, float* __restrict__ y) {
    __shared__ float tile[128];
    tile[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
    __syncthreads();
    y[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x];
}
kernel cached(const float* x, float* y) { y[blockIdx.x * 128 + threadIdx.x] = __ldg(x + blockIdx.x * 128 + 127 - threadIdx.x); }

graph g(size h = 1079, size w = 1921, in float x[h][w], out float y[h][w], inout float z[1000][128], int trips) {
    float a[h][w], b[h][w], c[h][w], d[h][w], e[h][w], f[h][w], t[1000][128];
    guard<<<ceil_div(h * w, 256), 256>>>(x, a, h * w);
    early_return<<<ceil_div(h * w, 96), 96>>>(a, b, h * w);
    grid_stride<<<40, 128>>>(b, c, 3.3f, h * w);
    tiles<<<dim3(ceil_div(w, 16), ceil_div(h, 16)), dim3(16, 16)>>>(c, d, w, h);
    mirror<<<ceil_div(h * w, 256), 256>>>(d, e, h * w);
    reverse<<<1000, 128>>>(e, t);
    reverse<<<1000, 128>>>(t, f);
    cached<<<1000, 128>>>(f, z);
}
graph loop(size n = 100000, inout float x[n], int trips) {
    float t[n];
    for (int trip = 0; trip < trips && x[0] != 0; trip++) {
        mirror<<<ceil_div(n, 256), 256>>>(x, t, n);
        mirror<<<ceil_div(n, 256), 256>>>(t, x, n);
    }
}
)";

format::Variant compiled(const std::string& graph) {
    return compile({.path = "ptx.cg", .text = program, .graph = graph, .architectures = {"compute_90"}})
        .image.variants.at(0);
}

}  // namespace

TEST_CASE("fused code is wide and in registers, and reads fresh data coherently", "[ptx]") {
    const format::Variant variant = compiled("g");
    const std::vector<std::string> ptx = ptx_of_nodes(variant);
    REQUIRE(ptx.size() == 3);

    CHECK(variant.nodes[0].name == "guard+early_return+grid_stride+tiles");
    CHECK_THAT(ptx[0], !ContainsSubstring(".local"));
    CHECK_THAT(ptx[0], ContainsSubstring("ld.global.nc.v4") && ContainsSubstring("st.global.v4"));
    // A floating-point argument is no constant, which NVRTC would fold more exactly than the hardware computes.
    CHECK_THAT(ptx[0], ContainsSubstring("sin.approx"));

    for (const size_t node : {1, 2}) {
        CHECK(variant.nodes[node].dependencies.at(0).programmatic);
        CHECK(ptx[node].find("griddepcontrol.wait") < ptx[node].find("ld.global"));
        CHECK_THAT(ptx[node], !ContainsSubstring(".nc"));
    }
    CHECK(variant.nodes[2].lines.size() == 3);  // With barriers between them, and an __ldg in the last.
}

TEST_CASE("a loop on a whole grid is cooperative, and reads coherently after its barriers", "[ptx]") {
    const format::Variant variant = compiled("loop");
    REQUIRE(variant.nodes.size() == 1);
    CHECK(variant.nodes[0].cooperative);
    CHECK(variant.nodes[0].fit_to_device);
    CHECK_THAT(ptx_of_nodes(variant)[0], ContainsSubstring("ld.global") && !ContainsSubstring(".nc"));
}

TEST_CASE("what only ptxas refuses is reported at the user's line", "[ptx]") {
    const auto compile_with = [](const std::string& statement) {
        compile({.path = "dossier é/ptx.cg",
                 .text = "cuda { __device__ int missing(int); }\nkernel k(int* x) {\n    ++*x;\n" + statement +
                         "\n}\ngraph g(inout int x) { k<<<1, 1>>>(&x); }",
                 .architectures = {"sm_90"}});
    };
    CHECK_THROWS_WITH(compile_with("*x = missing(*x);"),
                      ContainsSubstring("é/ptx.cg:4:1: error: the device function 'missing(int)' is not defined"));
    CHECK_THROWS_WITH(compile_with(R"(asm volatile("bogus.u32 %0;" :: "r"(*x));)"),
                      ContainsSubstring("é/ptx.cg:4:1: error: invalid PTX") && ContainsSubstring("'bogus'"));
}

TEST_CASE("a long loop in a fused kernel isn't unrolled whole") {
    const char* text = R"(
kernel row_sums(const float* a, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) for (int j = 0; j < n; j++) y[i] += a[i * n + j];
}
graph g(size n = 512, in float a[n][n], inout float y[n]) {
    row_sums<<<n / 32, 32>>>(a, y, n);
    row_sums<<<n / 32, 32>>>(a, y, n);
})";
    const format::Image image = compile({.path = "g.cg", .text = text, .architectures = {"compute_90"}}).image;
    const std::vector<std::string> nodes = ptx_of_nodes(image.variants.front());
    REQUIRE(nodes.size() == 1);
    CHECK(std::ranges::count(nodes.front(), '\n') < 512);
}

TEST_CASE("cache hints are kept in global memory, and stay behind a wait", "[ptx]") {
    const char* text = R"(
kernel turn(const half* x, half* y, int n) {
    cudaTriggerProgrammaticLaunchCompletion();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) __stcs(y + i / 2 * 2 + (i + 1) % 2, __ldcs(x + n - 1 - i));
}
graph g(size n = 1 << 22, in half x[n], out half y[n]) {
    half t[n];
    turn<<<n / 256, 256>>>(x, t, n);
    turn<<<n / 256, 256>>>(t, y, n);
})";
    const format::Image image = compile({.path = "g.cg", .text = text, .architectures = {"compute_90"}}).image;
    const std::vector<std::string> nodes = ptx_of_nodes(image.variants.front());
    REQUIRE(nodes.size() == 2);
    for (const std::string& ptx : nodes) {
        CHECK_THAT(ptx, ContainsSubstring("ld.global.cs.u16") && ContainsSubstring("st.global.cs.u16"));
        CHECK_THAT(ptx, !ContainsSubstring("isspacep") && !ContainsSubstring(".local"));
        // Waiting blocks would take the room of a kernel this large.
        CHECK_THAT(ptx, !ContainsSubstring("launch_dependents"));
    }
    CHECK(nodes[1].find("griddepcontrol.wait") < nodes[1].find("ld.global"));
}
