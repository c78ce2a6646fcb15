#include <cgc/profiler.hpp>
#include <nlohmann/json.hpp>

#include "compiler/compile.hpp"
#include "runtime/profiler/activity.hpp"
#include "runtime/profiler/counters.hpp"
#include "runtime/profiler/summary.hpp"
#include "tests/support/catch.hpp"

namespace {

using cgc::format::NodeKind;
using Kind = cgc::NodeInfo::Kind;
using nlohmann::json;

const std::string awkward_name = "scale<\"a,b\">&";

/// fill > (short, long) > while { step > test } > scale, as CUPTI would record two launches with three trips each.
cgc::Profile made_up_profile() {
    cgc::format::Variant variant;
    variant.nodes = {
        {.kind = NodeKind::memset, .effects = {{0, 0, 4000, true}}},
        {.dependencies = {{0}}},
        {.dependencies = {{0}}, .effects = {{0, 0, 3000}, {0, 2000, 4000}, {1, 0, 4000, true}}},
        {.kind = NodeKind::while_loop, .dependencies = {{1}, {2}}, .bodies = {{{}, {.dependencies = {{0}}}}}},
        {.dependencies = {{3}}}};
    const std::vector<cgc::NodeInfo> infos{{0, -1, Kind::memset, "fill"},
                                           {1, -1, Kind::kernel, "short"},
                                           {2, -1, Kind::kernel, "long"},
                                           {3, -1, Kind::while_loop, "while"},
                                           {4, 3, Kind::kernel, "step"},
                                           {5, 3, Kind::kernel, "test"},
                                           {.index = 6, .name = awkward_name, .grid = {1 << 30, 8, 1}}};
    cgc::Profile profile{"solve", "A GPU", cgc::profiler::describe_nodes(infos, variant)};
    profile.nodes[4].dram_gigabytes_per_second = 1500;
    profile.nodes[4].compute_percent = 40;

    // Records name clones of the nodes, except that the last node is known only by its kernel.
    cgc::profiler::NodeIds ids{.kernel_names = {{6, "kernel_6"}}};
    for (uint32_t index = 0; index < 6; ++index) {
        ids.indices[100 + index] = index;
        ids.originals[200 + index] = 100 + index;
    }
    std::vector<cgc::NodeRun> records;
    for (uint32_t launch = 0; launch < 2; ++launch) {
        const auto add = [&](uint32_t node, uint64_t start_us, uint64_t length_us) {
            records.push_back({.name = "kernel_" + std::to_string(node),
                               .launch = launch,
                               .start_ns = 1000 * (777 + 500 * launch + start_us),
                               .duration_ns = 1000 * length_us,
                               .cuda_node = 200 + node,
                               .grid = {1 << 30, 8, 1},
                               .block = {256, 1, 1},
                               .registers = 32});
        };
        add(6, 45, 5);
        add(0, 0, 2);
        add(1, 4, 1);
        add(2, 3, 8);
        for (uint64_t trip = 0; trip < 3; ++trip) {
            add(4, 12 + 10 * trip, 4 + trip + launch);
            add(5, 20 + 10 * trip, 1);
        }
    }
    profile.runs = cgc::profiler::attribute(records, profile.nodes, ids);
    return profile;
}

}  // namespace

TEST_CASE("the critical path leads through a library's kernels", "[profiler]") {
    cgc::format::Variant variant;
    variant.nodes = {{}, {.kind = NodeKind::extern_graph, .dependencies = {{0}}}, {.dependencies = {{1}}}};
    cgc::Profile profile{
        "g", "A GPU",
        cgc::profiler::describe_nodes(
            {{0, -1, Kind::kernel, "pad"}, {1, -1, Kind::extern_graph, "fft"}, {2, -1, Kind::kernel, "crop"}},
            variant)};
    for (const int node : {0, -1, -1, 2}) {
        cgc::NodeRun& run = profile.runs.emplace_back();
        run.start_ns = 1000 * profile.runs.size();
        run.duration_ns = 900;
        if (node >= 0) run.node = node;
    }
    CHECK(json::parse(profile.json())["critical_path"] == json{0, 1, 2, 3});
    CHECK_THAT(profile.html(), ContainsSubstring("Critical path, 3.60 us of work"));

    // Runs without a node mark none, even in a graph that has none.
    profile.nodes.clear();
    profile.runs = {profile.runs[1], profile.runs[2]};
    CHECK_THAT(profile.html(), ContainsSubstring("Critical path, 1.80 us of work"));
}

TEST_CASE("a profile counts every trip, and finds the critical path and the gaps", "[profiler]") {
    const cgc::Profile profile = made_up_profile();
    const json parsed = json::parse(profile.json());
    CHECK(parsed["summary"][0] == json{{"name", "step"},
                                       {"count", 6},
                                       {"total_ns", 33000},
                                       {"mean_ns", 5500},
                                       {"min_ns", 4000},
                                       {"max_ns", 7000},
                                       {"p95_ns", 7000},
                                       {"wait_ns", 0},
                                       {"gb_per_s", 1500},
                                       {"gb_per_s_is_estimate", false},
                                       {"compute_percent", 40}});
    const json& second = parsed["summary"][1];
    CHECK(second["name"] == "long");
    CHECK(second["gb_per_s"] == 1.0);
    CHECK(second["gb_per_s_is_estimate"] == true);
    CHECK(second["compute_percent"].is_null());
    CHECK(parsed["span_ns"] == 100000);
    CHECK(parsed["idle_ns"] == 100000 - 2 * 18000 - 33000);
    CHECK(parsed["runs"][0]["kind"] == "memset");
    CHECK(parsed["runs"].back()["threads"] == uint64_t{1} << 41);
    CHECK_THAT(profile.table(),
               ContainsSubstring("36.00 us of work: fill > long > step (x3) > test (x3) > " + awkward_name));
    CHECK_THAT(profile.table(), ContainsSubstring("~1.0"));
}

TEST_CASE("the critical path takes every trip of a loop whose body starts with two nodes", "[profiler]") {
    cgc::Profile profile{.nodes = {{.info = {0, -1, Kind::while_loop}},
                                   {.info = {1, 0}},
                                   {.info = {2, 0}},
                                   {.info = {3, 0}, .dependencies = {1, 2}}}};
    for (uint64_t start = 0; start < 30000; start += 10000) {
        profile.runs.push_back({.node = 1, .name = "short", .start_ns = start, .duration_ns = 2000});
        profile.runs.push_back({.node = 2, .name = "long", .start_ns = start + 1000, .duration_ns = 5000});
        profile.runs.push_back({.node = 3, .name = "test", .start_ns = start + 7000, .duration_ns = 1000});
    }
    CHECK_THAT(profile.table(), ContainsSubstring("18.00 us of work: long (x3) > test (x3)"));
}

TEST_CASE("a kernel isn't charged for its wait at a programmatic edge", "[profiler]") {
    cgc::format::Variant variant;
    variant.nodes = {{},
                     {.dependencies = {{0, true}}, .effects = {{0, 0, 3000}}},
                     {.dependencies = {{1, true}}},
                     {.dependencies = {{2}}}};
    cgc::Profile profile{"g", "A GPU", cgc::profiler::describe_nodes({{0}, {1}, {2}, {3}}, variant)};
    for (uint32_t launch = 0; launch < 2; ++launch) {
        const auto add = [&](uint32_t node, const char* name, uint64_t start, uint64_t end) {
            profile.runs.push_back({.node = node,
                                    .name = name,
                                    .launch = launch,
                                    .start_ns = 50000 * launch + start,
                                    .duration_ns = end - start});
        };
        add(0, "heavy", 0, 6000);
        add(1, "light", 500, 7500);
        add(2, "tiny", 1000, 8500);
        // Behind an ordinary edge, an overlap is only the clocks' disagreement.
        add(3, "last", 8490, 9990);
    }
    cgc::profiler::find_waits(profile);

    const json parsed = json::parse(profile.json());
    for (size_t run = 0; run < 8; ++run) {
        CHECK(parsed["runs"][run]["wait_ns"] == std::array{0, 5500, 6500, 0}[run % 4]);
        CHECK(parsed["runs"][run]["work_ns"] == std::array{6000, 1500, 1000, 1500}[run % 4]);
    }
    CHECK(parsed["runs"][1]["duration_ns"] == 7000);
    CHECK(parsed["runs"][1]["gb_per_s"] == 2.0);
    CHECK(parsed["summary"][0]["name"] == "heavy");
    CHECK(parsed["summary"][3]["name"] == "tiny");
    CHECK(parsed["summary"][3]["total_ns"] == 2000);
    CHECK(parsed["summary"][3]["wait_ns"] == 13000);
    CHECK_THAT(profile.table(), ContainsSubstring("10.00 us of work: heavy > light > tiny > last"));
    CHECK_THAT(profile.table(), ContainsSubstring("1.00  6.50"));
    CHECK_THAT(profile.csv(), ContainsSubstring(",6500,1000\n"));
    CHECK_THAT(profile.html(), ContainsSubstring("waits 6.50 us"));

    const json events = json::parse(profile.trace())["traceEvents"];
    CHECK(json{events[2]["cat"], events[2]["ts"], events[2]["dur"]} == json{"wait", 0.5, 5.5});
    CHECK(json{events[3]["name"], events[3]["ts"], events[3]["dur"]} == json{"light", 6.0, 1.5});
    CHECK(events[2]["tid"] == events[3]["tid"]);
}

TEST_CASE("names stay text in every format of a profile", "[profiler]") {
    const cgc::Profile profile = made_up_profile();
    CHECK_THAT(
        profile.csv(),
        ContainsSubstring("\n6,\"scale<\"\"a,b\"\">&\",\"kernel\",1,0,0,545000,5000,2199023255552,1073741824x8x1,"));
    CHECK_THAT(profile.html(), ContainsSubstring("scale&lt;\"a,b\"&gt;&amp;") && !ContainsSubstring(awkward_name));
    const json events = json::parse(profile.trace())["traceEvents"];
    CHECK(events.back()["name"] == awkward_name);
    CHECK(events.back()["ts"] == 545);
    CHECK(events[2]["tid"] != events[3]["tid"]);
}

TEST_CASE("work that belongs to no node, or to an extern, keeps its own name", "[profiler]") {
    const std::vector<cgc::ProfiledNode> nodes{{.info = {0, -1, Kind::extern_graph, "gemm"}}};
    const auto runs = cgc::profiler::attribute(
        {{.name = "_Z4tileIfEvPT_", .cuda_node = 1}, {.kind = Kind::memcpy, .start_ns = 5, .cuda_node = 2}}, nodes,
        {{{1, 0}}});
    CHECK(runs[0].name == "gemm: tile");
    CHECK(runs[1].name == "memcpy");
    CHECK(!runs[1].node);
    CHECK_THAT(cgc::Profile{}.html(), ContainsSubstring("No kernel, copy or fill ran."));
}

TEST_CASE("runs of one kernel reach their nodes when CUPTI's numbers are unknown", "[profiler]") {
    std::vector<cgc::ProfiledNode> nodes(3);
    for (uint32_t index = 0; index < 3; ++index) nodes[index].info = {.index = index, .name = "bump"};
    const cgc::profiler::NodeIds ids{.indices = {{10, 0}}, .kernel_names = {{0, "k"}, {1, "k"}, {2, "k"}}};
    const auto nodes_of = [&](const std::vector<uint64_t>& numbers) {
        std::vector<cgc::NodeRun> runs;
        runs.reserve(numbers.size());
        for (const uint64_t number : numbers)
            runs.push_back({.name = "k", .start_ns = runs.size(), .cuda_node = number});
        std::vector<int> indices;
        for (const cgc::NodeRun& run : cgc::profiler::attribute(runs, nodes, ids))
            indices.push_back(run.node.value_or(9));
        return indices;
    };
    CHECK(nodes_of({10, 77, 55, 77, 55}) == std::vector{0, 1, 2, 1, 2});
    CHECK(nodes_of({10, 77}) == std::vector{0, 9});  // Either branch may have been taken.
}

TEST_CASE("the driver's kernels for fills in a loop count as the fills, and a loop's delay as nothing", "[profiler]") {
    const std::vector<cgc::ProfiledNode> nodes{{.info = {0, -1, Kind::while_loop, "while"}},
                                               {.info = {1, 0, Kind::memset, "fill"}}};
    const auto runs = cgc::profiler::attribute({{.name = "memset32", .cuda_node = 8, .grid = {1, 1, 1}},
                                                {.name = "memset8", .start_ns = 5, .cuda_node = 7, .grid = {4, 1, 1}}},
                                               nodes, {.delays = {{0, 1}}});
    REQUIRE(runs.size() == 1);
    CHECK(runs[0].cuda_node == 7);
    CHECK(runs[0].name == "fill");
    CHECK(runs[0].kind == Kind::memset);
}

TEST_CASE("CUPTI's records and counters reach the nodes of a device loop", "[profiler][gpu]") {
    cgc::Profiler profiler;
    const cgc::Device device = cgc::Device::gpu();
    const cgc::format::Request request{.path = "count.cg",
                                       .text = R"(
        kernel bump(int* n) { __shared__ int s[64]; s[threadIdx.x] = *n; __syncthreads(); if (threadIdx.x == 0) *n = s[63] + 1; }
        graph count(out int n) {
            n = 0;
            bump<<<1, 64>>>(&n);
            while (n < 8) bump<<<1, 64>>>(&n);
            int spare[64], x = n;
            while (x != 1) x /= 2;
            for (int i = 0; i < n; i++) fill(spare, 1);
            n = x + spare[0];
        })",
                                       .level = 1};
    const cgc::Memory n(device, sizeof(int));
    cgc::Graph graph(cgc::Program(cgc::compile(request).image), device);
    graph.bind("n", n);
    const cgc::Profile profile = profiler.profile(graph, {.launches = 2, .counters = true});
    const bool counters_are_refused = profile.table().find("ERR_NVGPUCTRPERM") != std::string::npos;
    if (counters_are_refused) WARN("skipped: the driver refuses access to counters");
    int outside = 0;
    int inside = 0;
    for (const cgc::NodeRun& run : profile.runs) {
        INFO(profile.csv());
        REQUIRE(run.node);
        if (run.name != "bump") continue;
        ++(profile.nodes[*run.node].info.parent < 0 ? outside : inside);
        CHECK(run.threads() == 64);
        CHECK(run.static_shared_bytes == 256);
        if (counters_are_refused) continue;
        INFO(profile.table());
        CHECK(profile.nodes[*run.node].alone_ns > 0);
        CHECK(profile.nodes[*run.node].compute_percent > 0);
    }
    CHECK(outside == 2);
    CHECK(inside == 14);
    CHECK_THROWS_WITH(cgc::Profiler(), ContainsSubstring("another tool holds CUPTI"));
}

TEST_CASE("each chip's DRAM counters are asked for by the names that CUPTI has for them", "[profiler]") {
    const auto names = [](const char* chip) {
        const std::vector<const char*> metrics = cgc::profiler::traffic_metrics(chip);
        return std::vector<std::string>(metrics.begin(), metrics.end());
    };
    for (const char* chip : {"TU104", "GA100", "AD102", "GH100", "GB100"})
        CHECK(names(chip) == std::vector<std::string>{"dram__bytes_read.sum", "dram__bytes_write.sum"});
    CHECK(names("GB202") == std::vector<std::string>{"dram__bytes_op_read.sum", "dram__bytes_op_write.sum"});
    CHECK(names("GB20B").empty());
}
