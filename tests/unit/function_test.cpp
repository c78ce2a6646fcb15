// Graphs that are made of a CUDA file's host function, with no .cg file.
#include <cgc/error.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/shell.hpp"
#include "tools/cgc/arrays/array_file.hpp"

using cgc::test::Finished;
using cgc::test::run_in;

namespace {

constexpr const char* source = R"(
__global__ void scale(const int* x, int* y, int a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i];
}
__global__ void relax(float* from, float* to, int w, int h) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x > 0 && y > 0 && x < w - 1 && y < h - 1) to[y * w + x] = from[y * w + x - w] + from[y * w + x + w] + from[y * w + x + 1] + from[y * w + x - 1];
}
__global__ void count(int* sums, int* marks) {
    marks[blockIdx.x * blockDim.x + threadIdx.x] = 1;
    atomicAdd(&sums[blockIdx.x], 1);
}
__global__ void pick(const int* table, const int* index, int* y) { y[blockIdx.x] = table[index[blockIdx.x]]; }

void twice(const int* x, int* y, int n, int a = 3, cudaStream_t stream = 0) {
    int* t;
    cudaMalloc(&t, n * sizeof(int));
    scale<<<(n + 63) / 64, 64, 0, stream>>>(x, t, a, n);
    scale<<<(n + 63) / 64, 64, 0, stream>>>(t, y, a, n);
    cudaFree(t);
}
struct Grid { float* cells; int w, h; };
void sweep(const Grid& grid, float* next) { relax<<<dim3((grid.w + 15) / 16, (grid.h + 15) / 16), dim3(16, 16)>>>(grid.cells, next, grid.w, grid.h); }
void blocks(int* sums, int* marks, int n) { count<<<(n + 1023) / 1024, 1024>>>(sums, marks); }
void gather(const int* table, const int* index, int* y, int n) { pick<<<n, 1>>>(table, index, y); }
void odd_one(const int* x, int* y, int n) { n = n == 77 ? 100 : n; scale<<<n, 1>>>(x, y, 1, n); }
void nested(int** rows, int n) { twice(rows[0], rows[1], n); }
template <int factor>
int first(int* x) {
    scale<<<1, 4>>>(x, x, factor, 4);
    int value;
    cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}
class Scaler {
public:
    explicit Scaler(int n) : n_(n) {}
    void run(const int* x, int* y) { scale<<<n_, 1>>>(x, y, 5, n_); }
private:
    int n_;
};
int idle(int n) { return n; }
int main() { twice(nullptr, nullptr, 0); }
)";

struct Project : cgc::test::Scratch {
    Project() { write("solver.cu", source); }

    cgc::format::Request request(const std::string& function, std::map<std::string, std::string> values = {}) const {
        return {.path = *this / "solver.cu", .values = std::move(values), .graph = function, .source_only = true};
    }

    std::string starter(const std::string& function) const {
        return cgc::make_starter(request(function), "solver.cu").text;
    }

    std::string succeed(const std::string& command) const {
        const Finished finished = run_in(*this, command);
        INFO(command << "\n" << finished.err);
        REQUIRE(finished.status == 0);
        return finished.out;
    }
};

}  // namespace

TEST_CASE("a starter has the directions and extents that the analysis finds", "[function]") {
    const Project project;
    CHECK_THAT(project.starter("sweep"),
               ContainsSubstring(
                   "in float grid_cells[grid_w * grid_h], size grid_w, size grid_h, out float next[grid_w * grid_h]"));
    CHECK_THAT(project.starter("blocks"),
               ContainsSubstring("inout int sums[ceil_div(n, 1024)], out int marks[1024 * ceil_div(n, 1024)], size n"));
    CHECK_THAT(project.starter("gather"),
               ContainsSubstring("size table_count, in int table[table_count], in int index[n]"));
    CHECK_THAT(project.starter("nested"), ContainsSubstring("To do: a graph's parameter can't stand for 'rows'"));
}

TEST_CASE("cgc init lists the functions that launch kernels, and its file runs", "[function]") {
    const Project project;
    const std::string listing = project.succeed("cgc init solver.cu");
    CHECK_THAT(listing, ContainsSubstring("  solver.cu:16: twice(const int *x") &&
                            ContainsSubstring("* solver.cu:28: nested(") && ContainsSubstring("Scaler::run(") &&
                            !ContainsSubstring("idle"));

    std::filesystem::create_directory(project / "graphs");
    const std::string init = "cgc init solver.cu --function twice n=2 -o graphs/twice.cg";
    project.succeed(init);
    CHECK_THAT(cgc::arrays::read_file(project / "graphs/twice.cg"),
               ContainsSubstring("graph twice(in int x[n], out int y[n], size n = 2, int a = 3)"));
    project.write("x.bin", std::string("\1\0\0\0\2\0\0\0", 8));
    CHECK_THAT(project.succeed("cgc run graphs/twice.cg x=x.bin"), ContainsSubstring("{9, 18}"));
    CHECK_THAT(run_in(project, init).err, ContainsSubstring("exists, and wasn't overwritten"));
}

TEST_CASE("cgc run takes a function, with sizes from files of any shape", "[function]") {
    const Project project;
    const cgc::format::ElementType int32{"int", 4, 4, cgc::format::ScalarType::i32};
    auto x = cgc::arrays::Array::zeros(int32, {2, 2});
    for (uint64_t i = 0; i < 4; ++i) x.set_value(i, {cgc::format::ScalarType::i32, i + 1});
    cgc::arrays::save("x", project / "x.npy", x);
    project.write("options", "--function\nScaler::run\n\nx=x.npy\n");
    CHECK_THAT(project.succeed("cgc run solver.cu --options-file options"),
               ContainsSubstring("y: int[4]  {5, 10, 15, 20}"));
    CHECK_THAT(project.succeed("cgc run solver.cu --function 'first<7>' x=x.npy"), ContainsSubstring("result: int  7"));
}

TEST_CASE("an extent is never too small for the sizes that are compiled", "[function]") {
    const Project project;
    const cgc::Graph graph(cgc::Program(cgc::compile(project.request("odd_one", {{"n", "77"}})).image),
                           cgc::cpu_device());
    CHECK(graph.shape("y") == std::vector<int64_t>{100});
    CHECK_THROWS_WITH(
        cgc::compile(project.request("gather", {{"n", "4"}})),
        ContainsSubstring("solver.cu:26:") && ContainsSubstring("give table_count=N") && ContainsSubstring("cgc init"));
}

TEST_CASE("a function that can't be a graph is refused with advice", "[function]") {
    const Project project;
    CHECK_THROWS_WITH(cgc::compile(project.request("twine")), ContainsSubstring("did you mean 'twice'?"));
    CHECK_THROWS_WITH(cgc::compile(project.request("")), ContainsSubstring("with --function"));
    CHECK_THROWS_WITH(cgc::compile(project.request("scale")), ContainsSubstring("'scale' is a kernel"));
    CHECK_THROWS_WITH(cgc::compile(project.request("first")), ContainsSubstring("is a template"));
    CHECK_THROWS_WITH(cgc::compile(project.request("nested")), ContainsSubstring("can't stand for 'rows'"));
}
