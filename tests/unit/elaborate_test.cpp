// What file tests can't express: files of odd bytes or great size, the look of diagnostics, and the IR's own facts.
#include "compiler/elaborate/elaborate.hpp"

#include <fmt/format.h>

#include "compiler/compile.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

using namespace cgc;

namespace {

struct Outcome {
    Sources sources;
    ir::Graph graph;
    std::string messages;

    explicit Outcome(const format::Request& request) {
        Diagnostics diagnostics;
        graph = elaborate::Elaboration(request, {}, sources).run(request, diagnostics).graph;
        messages = diagnostics.render(sources, request.colour);
    }
};

Outcome from_text(const std::string& text) { return Outcome({.path = "test.cg", .text = text}); }

Outcome from_body(const std::string& statements) {
    return from_text("kernel k(int i) {}\ngraph g() { " + statements + " }");
}

}  // namespace

TEST_CASE("a diagnostic shows its line, its range and its notes", "[elaborate]") {
    const std::string text = "\xef\xbb\xbfgraph g(in int x) { /* é\x1b\xff */\r\n\tint a; /* é */ x = 1;\r\n}";
    CHECK(from_text(text).messages ==
          "test.cg:2:18: error: can't write to 'x', which is an 'in' array\n"
          "    2 |     int a; /* é */ x = 1;\n"
          "      |                    ^\n"
          "test.cg:1:19: note: declare it 'inout' to write to it\n"
          "    1 | graph g(in int x) { /* é<1B><FF> */\n"
          "      |                ^\n");
    CHECK_THAT(Outcome({.path = "a.cg", .text = "graph g() { missing; }", .colour = true}).messages,
               ContainsSubstring("\x1b[1;31merror:\x1b[0m") && ContainsSubstring("^~~~~~~\x1b[0m"));
}

TEST_CASE("files as editors save them elaborate like clean ones", "[elaborate]") {
    const test::Scratch scratch;
    for (const std::string line_end : {"\n", "\r\n", "\r"}) {
        scratch.write("noyau é.cu", fmt::format("\xef\xbb\xbf#define BLOCK \\{0} 64 // \xe9{0}", line_end));
        const std::string text = fmt::format(
            "\xef\xbb\xbf// caf\xe9 {1}{0}import \"noyau é.cu\";{0}cuda {{{0}#define GRID 3{0}}}{0}kernel k() {{ // "
            "\xff{0}}}{0}"
            "graph g() {{{0}\tk<< <GRID, BLOCK>> >();{0}}} // the end",
            line_end, '\0');
        const Outcome outcome({.path = scratch.write("mon graphe é.cg", text)});
        REQUIRE(outcome.messages.empty());
        const ir::Node& node = outcome.graph.body.nodes.at(0);
        CHECK(outcome.graph.exprs.as_integer(std::get<ir::Launch>(node.work).grid[0]) == 3);
        CHECK(std::get<ir::Launch>(node.work).block[0] == 64);
        CHECK(outcome.sources.position(node.origin.range).line == 9);
    }
    CHECK_THAT(from_text("\xff\xfeg").messages, ContainsSubstring("UTF-16"));
    CHECK_THAT(from_body("int\xc2\xa0i;").messages, ContainsSubstring("no-break space"));
    CHECK_THAT(from_text("").messages, ContainsSubstring("declares no graph"));
}

// Ten million steps take most of a minute in a debug build.
#ifdef NDEBUG
TEST_CASE("a loop that only computes stops at the limit of steps", "[elaborate]") {
    CHECK_THAT(from_body("for (long i = 0; i < 1L << 40; i++) {}").messages,
               ContainsSubstring("limit of 10 million steps"));
}
#endif

TEST_CASE("each other limit is refused by name", "[elaborate]") {
    CHECK_THAT(from_text(std::string((16 << 20) + 1, ' ')).messages, ContainsSubstring("limit of 16 MiB"));
    CHECK_THAT(from_body("for (int i = 1; i <= 100001; i++) k<<<i, 1>>>(0);").messages,
               ContainsSubstring("limit of 100,000 nodes") && ContainsSubstring("unrolled because a grid"));
    std::string mixed;
    for (int i = 0; i < 240; ++i) mixed += "(0 || 1 && 2 | 3 ^ 4 & 5 == 6 < 7 + 2 * ";
    CHECK_THAT(from_body(mixed + "1" + std::string(240, ')') + ";").messages, ContainsSubstring("limit of 256 levels"));

    const test::Scratch scratch;
    std::string calls = "graph g300() {}";
    for (int i = 0; i < 300; ++i) {
        calls += fmt::format("graph g{}() {{ g{}(); }}\n", i, i + 1);
        scratch.write(fmt::format("{}.cg", i), fmt::format("import \"{}.cg\";", i + 1));
    }
    CHECK_THAT(from_text(calls).messages, ContainsSubstring("limit of 256 levels"));
    CHECK_THAT(Outcome({.path = scratch / "0.cg"}).messages, ContainsSubstring("limit of 64 levels"));
}

TEST_CASE("a long counted loop stays a loop and knows its trips", "[elaborate]") {
    const Outcome outcome = from_body(R"(
        for (int i = 0; i < 1000000; i++) k<<<1, 1>>>(i);
        for (long i = 30000; i >= 0; i -= 3) k<<<1, 1>>>(0);
        for (unsigned i = 7; i <= 50000L; i += 5) k<<<1, 1>>>(0);
        for (int i = 0; i * i < 100000000; i++) k<<<1, 1>>>(0);)");
    std::vector<uint64_t> trips;
    for (const ir::Node& node : outcome.graph.body.nodes) {
        if (const auto* loop = std::get_if<ir::Conditional>(&node.work)) trips.push_back(loop->trip_count.value_or(0));
    }
    CHECK(trips == std::vector<uint64_t>{1'000'000, 10'001, 9'999, 0});
}

TEST_CASE("a long loop is unrolled when a launch needs its values", "[elaborate]") {
    const Outcome outcome =
        from_body("int last; for (int i = 0; i < 5000; i++) { k<<<1, 1>>>(i); last = i; } k<<<last, 1>>>(0);");
    REQUIRE(outcome.graph.body.nodes.size() == 5001);
    CHECK(outcome.graph.exprs.as_integer(std::get<ir::Launch>(outcome.graph.body.nodes.back().work).grid[0]) == 4999);
}

TEST_CASE("the examples of the language's manual compile", "[elaborate]") {
    Sources sources;
    const std::string_view manual = sources.text(sources.load("docs/language.md").value());
    const std::string_view fence = "```cg\n";
    int examples = 0;
    for (size_t at = manual.find(fence); at != std::string_view::npos; at = manual.find(fence, at), ++examples) {
        at += fence.size();
        const std::string text(manual.substr(at, manual.find("```", at) - at));
        CHECK_NOTHROW(compile({.path = "language.md", .text = text}));
    }
    CHECK(examples >= 5);
}
