// Tuning real graphs. Which plan wins is up to the device, so no test here depends on it.
#include "runtime/tune/tune.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/choices.hpp"
#include "runtime/tune/rig.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/shell.hpp"

using namespace cgc;
using nlohmann::json;

namespace {

/// A rig whose "plans" are graphs with the same parameters, on the CPU device.
struct Bench {
    tune::Stopwatch load(const std::string& body, bool is_default = false) {
        const std::string text = "graph g(inout int count[1], out float y[4], out int slots[4]) {" + body + "}";
        return rig->load(Program(compile({.path = "g.cg", .text = text, .level = 0, .source_only = true}).image),
                         is_default);
    }

    alignas(16) std::array<int, 1> count{5};
    alignas(16) std::array<float, 4> y{9, 9, 9, 9};
    alignas(16) std::array<int, 4> slots{};
    std::optional<tune::Rig> rig{std::in_place,
                                 [this](const Program& program) {
                                     Graph graph(program, cpu_device());
                                     graph.bind("count", count.data(), count.size());
                                     graph.bind("y", y.data(), y.size());
                                     graph.bind("slots", slots.data(), slots.size());
                                     return graph;
                                 },
                                 1e-4};
};

constexpr const char* two_steps = R"(
graph g(size n = 1000, in int x[n], inout int y[n], int a = 1) {
    int t[n];
    forall (i < n) t[i] = 2 * x[i];
    forall (i < n) y[i] += t[i] + a;
})";

std::string succeed(const test::Scratch& folder, const std::string& command, const std::string& error = "") {
    const test::Finished finished = run_in(folder, command);
    INFO(command << "\n" << finished.err);
    REQUIRE(finished.status == 0);
    if (error.empty()) CHECK_THAT(finished.err, !ContainsSubstring("warning"));
    CHECK_THAT(finished.err, ContainsSubstring(error));
    return finished.out;
}

}  // namespace

TEST_CASE("each plan starts from the same arrays, is held to the first one's results, and leaves no trace", "[tune]") {
    Bench bench;
    const tune::Stopwatch first = bench.load("count[0] += 1; fill(y, 100);");
    first();
    first();
    CHECK(bench.count[0] == 6);
    CHECK_NOTHROW(bench.load("count[0] += 1; fill(y, 100.005f);"));
    CHECK_THROWS_WITH(bench.load("count[0] += 1; fill(y, 100.5f);"), "'y' has 100.5 at 0, and -O0 has 100");
    CHECK_THROWS_WITH(bench.load("count[0] += 2; fill(y, 100);"), "'count' has 7 at 0, and -O0 has 6");
    // What the last plan wrote doesn't stand in for what this one forgets.
    CHECK_THROWS_WITH(bench.load("count[0] += 1;"), ContainsSubstring("'y' has 9"));
    CHECK(bench.rig->notes().empty());
    bench.rig.reset();
    CHECK(bench.count[0] == 5);
    CHECK(bench.y[0] == 9);
}

TEST_CASE("a plan's state is checked through its second launch", "[tune]") {
    Bench bench;
    const tune::Stopwatch first = bench.load("state int s; count[0] = s; s += 1;");
    first();
    CHECK(bench.count[0] == 0);
    CHECK_NOTHROW(bench.load("state int s; count[0] = s; s = 1;"));
    CHECK_THROWS_WITH(bench.load("state int s; count[0] = s; s += 2;"), ContainsSubstring("'count' has 2"));
}

TEST_CASE("results that vary by themselves are compared as far as they can be", "[tune]") {
    const Program program(compile({.path = "g.cg",
                                   .text = "extern host vary(out float y[1], out int slots[2], out int any[1]);"
                                           "graph g(out host float y[1], out host int slots[2], out host int any[1]) "
                                           "{ vary(y, slots, any); }",
                                   .source_only = true})
                              .image);
    struct Behaviour {
        int calls = 0;
        float y = 1;
        int slot = 2;
    } behaviour;
    const auto vary = +[](void*, void* user, float* y, int* slots, int* any) {
        Behaviour& own = *static_cast<Behaviour*>(user);
        const int turn = own.calls++ % 2;
        *y = own.y + 0.001F * turn;
        slots[turn] = 1;
        slots[1 - turn] = own.slot;
        *any = own.calls;
        return 0;
    };
    const Device device = cpu_device();
    const Memory y(device, 4), slots(device, 8), any(device, 4);
    tune::Rig rig(
        [&](const Program& plan) {
            Graph graph(plan, device);
            graph.bind("y", y);
            graph.bind("slots", slots);
            graph.bind("any", any);
            graph.provide("vary", vary, &behaviour);
            return graph;
        },
        1e-4);
    rig.load(program, false);
    CHECK_THAT(fmt::to_string(fmt::join(rig.notes(), "\n")), ContainsSubstring("may differ by 0.008") &&
                                                                 ContainsSubstring("is compared in any order") &&
                                                                 ContainsSubstring("isn't compared"));
    CHECK_NOTHROW(rig.load(program, true));
    behaviour.slot = 3;
    CHECK_THROWS_WITH(rig.load(program, false), "'slots' has other elements than at -O0");
    behaviour.y = 1.1F;
    CHECK_THROWS_WITH(rig.load(program, false), ContainsSubstring("'y' has 1.1"));
}

TEST_CASE("cgc tune writes a schedule, which the other commands take", "[tune][command]") {
    const test::Scratch folder;
    folder.write("g.cg", two_steps);
    const json tuned = json::parse(succeed(folder, "cgc tune g.cg n=500 --seconds 0.001 --json", "the default plan"));
    CHECK(tuned["plans"][0]["choices"] == json{{"level", 0}});
    CHECK(tuned["plans"][1]["choices"].empty());
    CHECK(tuned["plans"][1]["median_us"] > 0);
    tune::Schedule schedule = tune::read_schedule(arrays::read_file(folder / "g.schedule"));
    CHECK(json(schedule.choices) == tuned["plans"][tuned["best"].get<size_t>()]["choices"]);

    // With all that can be left out, the launches stay apart.
    schedule.choices = {{"threads", 512}};
    for (const auto& [name, values] : all_choices()) {
        if (values == std::vector<int64_t>{1, 0}) schedule.choices[name] = 0;
    }
    folder.write("g.schedule", tune::write_schedule(schedule));
    const std::string with = " g.cg n=500 --schedule g.schedule ";
    const json nodes = json::parse(succeed(folder, "cgc" + with + "--json -o - -MF g.d"))["nodes"];
    REQUIRE(nodes.size() == 2);
    CHECK(nodes[0]["block"][0] == 512);
    CHECK_THAT(arrays::read_file(folder / "g.d"), ContainsSubstring("g.schedule"));
    CHECK(json::parse(succeed(folder, "cgc" + with + "--json --choose threads=64"))["nodes"][0]["block"][0] == 64);
    CHECK_THAT(succeed(folder, "cgc explain" + with), ContainsSubstring("chosen: threads=512"));
    CHECK_THAT(succeed(folder, "cgc run" + with + "x=zeros y=zeros a=7"), ContainsSubstring("min 7  max 7"));
    CHECK_THAT(succeed(folder, "cgc check" + with), ContainsSubstring("no errors, 0 warnings"));
    const json timed = json::parse(succeed(folder, "cgc bench" + with + "--launches 1 --json"));
    CHECK(timed["levels"][2]["nodes"] == 1);
    CHECK(timed["tuned"]["nodes"] == 2);
    CHECK_THAT(succeed(folder, "cgc run g.cg --schedule g.schedule x=zeros y=zeros", "it is for n=500, not n=1000"),
               ContainsSubstring("min 1  max 1"));
}

TEST_CASE("cgc refuses choices and outputs that can't be", "[tune][command]") {
    const test::Scratch folder;
    folder.write("g.cg", two_steps);
    for (const auto& [command, message] :
         std::map<std::string, std::string>{{"cgc g.cg --skip place_barriers", "there is no choice 'place_barriers'"},
                                            {"cgc g.cg --choose threads=7", "one of 0, 64, 128, 256, 512, not 7"},
                                            {"cgc g.cg --choose threads", "NAME=INTEGER"},
                                            {"cgc g.cg --choose ''", "--choose"},
                                            {"cgc tune g.cg --seconds 0", "--seconds"},
                                            {"cgc tune g.cg -o g.cg", "wasn't overwritten"},
                                            {"cgc tune g.cg -o none/g.schedule", "its folder doesn't exist"}}) {
        const test::Finished finished = run_in(folder, command);
        CHECK(finished.status > 0);
        CHECK_THAT(finished.err, ContainsSubstring(message));
    }
}

TEST_CASE("the JIT tunes at first use, and then finds the choice in its cache", "[tune][jit]") {
    const test::Scratch folder;
    // The name makes the source new to the cache.
    const std::string path = folder.write("g.cg", fmt::format("// {}{}", folder / "", two_steps));
    const Device device = Device::find_gpu() ? Device::current() : cpu_device();
    Memory x(device, 4000), y(device, 4000);
    const int first = 40;
    y.upload(&first, sizeof first);
    int graphs = 0;
    std::string warnings, progress;
    const JitOptions options{.architectures = {Device::find_gpu() ? "native" : "90"},
                             .warn = [&](const std::string& text) { warnings += text; }};
    Tuning tuning{.instantiate =
                      [&](const Program& program) {
                          ++graphs;
                          Graph graph(program, device);
                          graph.bind("x", x);
                          graph.bind("y", y);
                          return graph;
                      },
                  .seconds = 0.001,
                  .progress = [&](const std::string& line) { progress += line; }};
    const Program program = jit(path, options, tuning);
    CHECK(graphs == 2);
    CHECK_THAT(progress, ContainsSubstring("-O0"));
    tuning.instantiate(program).launch();
    int found = 0;
    y.download(&found, sizeof found);
    CHECK(found == 41);

    tuning.schedule = folder / "g.schedule";
    CHECK(jit(path, options, tuning).bytes() == program.bytes());
    CHECK(graphs == 3);
    CHECK(jit(path, options, {.schedule = tuning.schedule}).bytes() == program.bytes());
    CHECK(warnings.empty());

    folder.write("g.schedule", "rubbish");
    CHECK(jit(path, options, {.schedule = tuning.schedule}).bytes() == jit(path, options).bytes());
    CHECK_THAT(warnings, ContainsSubstring("it is not a schedule"));
}

TEST_CASE("every plan that cgc tune tries on a GPU has the unoptimised one's results", "[tune][gpu]") {
    const test::Scratch folder;
    const std::string edges = test::shell_quoted(std::filesystem::absolute("examples/edges/edges.cg")) + " h=256 w=384";
    const json tuned = json::parse(succeed(folder, "cgc tune " + edges + " --device gpu --seconds 10 --json"));
    for (const json& plan : tuned["plans"]) CHECK(plan["refusal"].is_null());
    CHECK_THAT(succeed(folder, "cgc bench " + edges + " --schedule edges.schedule --launches 3"),
               ContainsSubstring("tuned"));
}
