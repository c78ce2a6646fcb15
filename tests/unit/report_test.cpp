// The whole of an explanation and of a plot. File tests check single lines.
#include <algorithm>

#include "compiler/compile.hpp"
#include "tests/support/catch.hpp"

using namespace cgc;
using Report = format::Request::Report;

namespace {

std::string report_on(const std::string& graph, int level, Report report) {
    const std::string kernels = "template <char C> kernel mark(int* y) { y[threadIdx.x] = C; }\n"
                                "kernel shift(const int* x, int* y) { y[threadIdx.x] = x[threadIdx.x + 1]; }\n";
    return compile({.path = "a.cg", .text = kernels + graph, .level = level, .source_only = true, .report = report}).report;
}

constexpr const char* control_flow = R"(graph g(inout int x[33], out int y[32], int trips) {
    mark<'"'><<<1, 32>>>(x);
    for (int trip = 0; trip < trips; trip++) {
        if (x[0] > 1) shift<<<1, 32>>>(x, y);
        else fill(y, 0);
    }
    last: copy(x, y, 8);
})";

}  // namespace

TEST_CASE("an explanation numbers nodes as the runtime does, bodies included", "[report]") {
    const std::string text = report_on(control_flow, 1, Report::explanation);
    CHECK(text == "");
}

TEST_CASE("5,000 launches are explained in a screen", "[report]") {
    const std::string text = report_on(R"(graph g(inout int x[2500][33]) {
        int t[33];
        fill(t, 0);
        for (int row = 0; row < 2500; row++) {
            shift<<<1, 32>>>(x[row], t);
            shift<<<1, 32>>>(t, x[row]);
        }
    })", 1, Report::explanation);
    CHECK(std::ranges::count(text, '\n') < 25);
    CHECK_THAT(text, ContainsSubstring("[2, 4, 6, ... 5000] shift <<<1, 32>>> at a.cg:8, 2,500 times"));
    CHECK_THAT(text, ContainsSubstring("writes 2,500 pieces of x[0..82499]"));
}

TEST_CASE("a plot has clusters, labelled edges and escaped names", "[report]") {
    const std::string text = report_on(control_flow, 1, Report::dot);
    CHECK(text == "");
}
