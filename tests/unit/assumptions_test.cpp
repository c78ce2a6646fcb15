// A checked run tests what the optimiser assumed. Each case compiles a sound graph, then makes one assumption false.
#include <regex>

#include "tests/support/catch.hpp"
#include "tests/support/gpus.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/shell.hpp"

using namespace cgc;

namespace {

format::Image checked(const std::string& text, const std::optional<format::GpuDescription>& gpu = {}) {
    return compile({.path = "a.cg", .text = text, .gpu = gpu, .source_only = true, .checked = true}).image;
}

/// What a checked launch throws, which must blame cgc; or "".
std::string fault_in(const format::Image& image) {
    arrays::BoundGraph graph(Program(image), test::checking_cpu_device(1));
    try {
        graph.graph().launch();
    } catch (const Error& error) {
        CHECK(error.kind() == Error::Kind::machine);
        return error.what();
    }
    return "";
}

void rewrite(format::Image& image, const char* pattern, const char* replacement) {
    std::string& source = image.variants[0].modules[0].source;
    const std::string changed = std::regex_replace(source, std::regex(pattern), replacement);
    REQUIRE(changed != source);
    source = changed;
}

format::Buffer& buffer(format::Image& image, const std::string& name) {
    return *std::ranges::find(image.variants[0].buffers, name, &format::Buffer::name);
}

constexpr const char* pointwise = R"(
kernel twice(const int* x, int* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = 2 * x[i]; }
graph g(in int x[4096], out int y[4096]) { int t[4096]; twice<<<16, 256>>>(x, t); twice<<<16, 256>>>(t, y); })";

/// Too large for one block, so that each statement stays a node.
std::string reversals(const std::string& last) {
    return R"(
kernel same(const int* p, const int* q, int* y) { *y = p == q; }
graph g(size n = 40003, inout int y[n], out int equal, int pick = 0) {
    int a[n], b[n];
    forall (i < n) a[i] = y[n - 1 - i];
    forall (i < n) y[i] = a[n - 1 - i];
    forall (i < n) b[i] = y[n - 1 - i];
    forall (i < n) y[i] = b[n - 1 - i];
)" + last + "}";
}

}  // namespace

TEST_CASE("a redirected subscript must stand for the address that it computes", "[assumptions]") {
    format::Image image = checked(pointwise);
    CHECK(fault_in(image).empty());
    rewrite(image, R"(x\[i\])", "x[i ^ 1]");
    CHECK_THAT(fault_in(image), ContainsSubstring("a.cg:2") && ContainsSubstring("its thread's own element"));
}

TEST_CASE("a wide access needs the alignment that bind demands, whatever the array happens to have", "[assumptions]") {
    format::Image image = checked(pointwise, test::tiny_gpus().at("tiny"));
    image.alignment = 4;
    CHECK_THAT(fault_in(image), ContainsSubstring("'x' must be aligned to 16 bytes, and not just 4"));
}

TEST_CASE("what a wrapper calls __restrict__ isn't written", "[assumptions]") {
    format::Image image = checked(R"(
cuda { struct View { int* p; }; }
kernel k(View v, const int* a, int* y) { int i = threadIdx.x, old = a[i]; v.p[i] += 1; y[i] = a[i] - old; }
graph g(inout int a[32], inout int b[32], in int pick[1], out int y[32]) { k<<<1, 32>>>(View{pick[0] ? b : a}, a, y); })");
    CHECK(fault_in(image).empty());
    rewrite(image, R"((char\* (cgc_a_\d+)[,)].*\{\n))", "$1 cgc_expect_restricted($2);\n");
    CHECK_THAT(fault_in(image), ContainsSubstring("nothing writes 'a', which is __restrict__"));
}

TEST_CASE("buffers that share memory aren't told apart", "[assumptions]") {
    const std::string last =
        GENERATE("same<<<1, 1>>>(a, b, &equal);", "equal = (y[0] ? a : b) == a;", "equal = (pick ? a : b) == a;");
    format::Image image = checked(reversals(last));
    CHECK(fault_in(image).empty());
    buffer(image, "b").offset = buffer(image, "a").offset;
    CHECK_THAT(fault_in(image), ContainsSubstring("are never compared"));
}

TEST_CASE("a buffer is dead once another has its memory", "[assumptions]") {
    format::Image image = checked(reversals("forall (i < n) y[n - 1 - i] += a[i];"));
    CHECK(fault_in(image).empty());
    buffer(image, "b").offset = buffer(image, "a").offset;
    CHECK_THAT(fault_in(image), ContainsSubstring("'a' is dead once another buffer has its memory"));
}

TEST_CASE("cgc check -O2 compares with -O0", "[assumptions]") {
    const test::Scratch folder;
    // The clock is a result that the levels needn't agree on, and the checker doesn't know that.
    folder.write("differs.cg", R"(
kernel now(long* y) { *y = clock64(); }
graph g(out long y) { long unused; now<<<1, 1>>>(&unused); now<<<1, 1>>>(&y); })");
    const test::Finished differs = test::run_in(folder, "cgc check differs.cg -O2");
    CHECK(differs.status == 3);
    CHECK_THAT(differs.err, ContainsSubstring("at -O2, 1 of 1 values of 'y' differ"));
    CHECK(test::run_in(folder, "cgc check differs.cg").status == 0);

    folder.write("unordered.cg", R"(
kernel queue(int* next, int* y) { y[atomicAdd(next, 1)] = blockIdx.x; if (blockIdx.x == 0) printf("once\n"); }
graph g(out int y[64]) { int next = 0; queue<<<64, 1>>>(&next, y); })");
    const test::Finished unordered = test::run_in(folder, "cgc check unordered.cg -O2");
    CHECK(unordered.status == 0);
    CHECK(unordered.out.find("once") == unordered.out.rfind("once"));
}

TEST_CASE("a read out of bounds whose value is dropped gets a warning, and has memory to read", "[assumptions]") {
    const test::Scratch folder;
    folder.write("halo.cg", R"(
kernel neighbours(const int* x, int* y) {
    __shared__ int left[4], right[4];
    int t = threadIdx.x;
    left[t] = x[t - 1];
    right[t] = x[t + 1024];
    __syncthreads();
    y[t] = (t > 0 ? left[t] : 0) + (t > 8 ? right[t] : 0);
}
graph temporary(out int y[4]) { int x[4]; forall (i < 4) x[i] = i + 1; neighbours<<<1, 4>>>(x, y); }
graph argument(out int x[4], out int y[4]) { forall (i < 4) x[i] = i + 1; neighbours<<<1, 4>>>(x, y); })");
    const std::string command = "cgc run halo.cg --graph " + std::string(GENERATE("temporary", "argument"));
    for (const char* level : {" -O0", " -O2"}) {
        const test::Finished finished = test::run_in(folder, command + level);
        CHECK_THAT(finished.err, ContainsSubstring("warning: 'neighbours' reads out of bounds"));
        CHECK_THAT(finished.out, ContainsSubstring("{0, 1, 2, 3}"));
    }
}

TEST_CASE("a subscript in a tile stays as near its cell as the halo allows for", "[assumptions]") {
    format::Image image = checked(R"(
kernel slide(const int* a, int* b) { int i = blockIdx.x * 256 + threadIdx.x; if (i > 3) b[i] = a[i - 1]; }
graph g(inout int a[4096], inout int b[4096]) {
    for (int s = 0; s < 4; s++) { slide<<<16, 256>>>(a, b); slide<<<16, 256>>>(b, a); }
})",
                                  test::tiny_gpus().at("slow_nodes"));
    CHECK(fault_in(image).empty());
    rewrite(image, R"(a\[i - 1\])", "a[i - 2]");
    CHECK_THAT(fault_in(image), ContainsSubstring("stays near its thread's cell"));
}
