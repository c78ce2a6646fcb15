// `cgc bench`.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "tools/cgc/commands.hpp"
#include "tools/cgc/compare.hpp"
#include "tools/cgc/job.hpp"
#include "tools/cgc/json.hpp"
#include "tools/cgc/progress.hpp"

namespace cgc::command {
namespace {

using arrays::BoundGraph;
using Clock = std::chrono::steady_clock;

constexpr auto warm_up_time = std::chrono::milliseconds(200);
constexpr auto measuring_time = std::chrono::seconds(2);
constexpr int least_rounds = 5;
constexpr int most_rounds = 1000;

/// What the graph moves if it reads each input once and writes each output once.
uint64_t moved_bytes(BoundGraph& graph) {
    uint64_t total = 0;
    for (const format::Parameter& array : graph.parameters()) {
        if (!arrays::is_array(array.kind)) continue;
        const uint64_t bytes = arrays::element_count(graph.graph().shape(array.name)) * array.type.size;
        total += array.kind == format::ParameterKind::inout ? 2 * bytes : bytes;
    }
    return total;
}

/// A graph of one copy node, so that it is launched and timed as the others are.
BoundGraph copy_graph(uint64_t bytes, const Device& device) {
    Options options;
    options.request = {.path = "copy.cg", .level = 0};
    options.request.text = "graph floor(size n, in uint64_t from[n], out uint64_t to[n]) { copy(to, from); }";
    options.values["n"] = fmt::to_string(std::max<uint64_t>(1, bytes / sizeof(uint64_t)));
    Job job(options);
    return job.instantiate(job.program_for(device), device, UnnamedInputs::random);
}

void print_table(const Graph& graph, const std::vector<Timing>& levels, const Timing& copy, uint64_t moved) {
    fmt::print("{} on {}, {} launches each, in microseconds\n\n", graph.program().name(), graph.device().info().name,
               copy.samples.size());
    constexpr auto row = "{:<6}{:>7}{:>13}{:>13}{:>24}{:>10}  {}\n";
    fmt::print(row, "", "nodes", "temp bytes", "median", "10% to 90%", "speed-up", "results");
    const auto print = [&](const Timing& timing, const std::string& remark) {
        fmt::print(row, timing.name, timing.nodes, timing.temporary_bytes, fmt::format("{:.1f}", timing.quantile(0.5)),
                   fmt::format("{:.1f} to {:.1f}", timing.quantile(0.1), timing.quantile(0.9)),
                   fmt::format("{:.2f}x", levels.front().quantile(0.5) / timing.quantile(0.5)), remark);
    };
    for (const Timing& level : levels) {
        print(level, &level == levels.data() ? "the reference" : level.differences.empty() ? "agree" : "DIFFER");
    }
    print(copy, "-");
    fmt::print(
        "\nThe copy moves as many bytes as the graph's arrays hold, {}, at {:.1f} GB/s. {} takes {:.2f} times as "
        "long.\n",
        moved, static_cast<double>(moved) / copy.quantile(0.5) / 1e3, levels.back().name,
        levels.back().quantile(0.5) / copy.quantile(0.5));
}

}  // namespace

int bench_command(const Options& options) {
    Job job(options);
    if (job.is_compiled()) throw Error(Error::Kind::usage, "bench compiles each level, so it needs the .cg file");
    const Device device = choose_device(options);

    std::vector<BoundGraph> graphs;
    std::vector<Timing> levels;
    for (int level = 0; level <= (options.is_steered() ? 3 : 2); ++level) {
        const bool is_steered = level == 3;
        const std::string name = is_steered ? "tuned" : fmt::format("-O{}", level);
        job.request().level = std::min(level, 2);
        job.request().steering = is_steered ? options.request.steering : format::Steering{};
        job.schedule() = is_steered ? options.schedule : "";
        const Program program = job.program_for(device);
        BoundGraph& graph = graphs.emplace_back(job.instantiate(program, device, UnnamedInputs::random));
        const Progress progress("running " + name);
        graph.graph().launch();
        levels.push_back({name, graph.graph().nodes().size(), program.image().variants.front().temporary_bytes});
        if (level == 0) continue;
        for (auto& [array, difference] : differences(graph, graphs.front(), options.tolerance))
            levels.back().differences.push_back(std::move(difference));
    }
    const uint64_t moved = moved_bytes(graphs.front());
    BoundGraph copier = copy_graph(moved / 2, device);
    Timing copy{"copy", 1};

    const auto measure = [&](BoundGraph& graph, Timing& timing) {
        timing.samples.push_back(1e6 * device.time([&] { graph.graph().launch(); }));
    };
    const auto run_rounds = [&](int least, int most, Clock::duration duration) {
        for (Timing& level : levels) level.samples.clear();
        copy.samples.clear();
        const Clock::time_point end = Clock::now() + duration;
        for (int round = 0; round < least || (round < most && Clock::now() < end); ++round) {
            // The order turns, so that no level always inherits the same one's caches.
            for (size_t turn = 0; turn < levels.size(); ++turn) {
                const size_t level = (round + turn) % levels.size();
                job.restore(graphs[level]);
                measure(graphs[level], levels[level]);
            }
            measure(copier, copy);
        }
    };
    {
        const Progress progress("timing");
        run_rounds(1, most_rounds, warm_up_time);
        run_rounds(options.launches.value_or(least_rounds), options.launches.value_or(most_rounds), measuring_time);
    }
    for (Timing& level : levels) std::ranges::sort(level.samples);
    std::ranges::sort(copy.samples);

    if (options.json) {
        fmt::print("{}", timings_json(graphs.front().graph(), levels, copy, moved));
    } else {
        print_table(graphs.front().graph(), levels, copy, moved);
    }
    std::string faults;
    for (const Timing& level : levels) {
        for (const std::string& difference : level.differences)
            faults += fmt::format("at {}, {}\n", level.name, difference);
    }
    if (faults.empty()) return 0;
    std::fflush(stdout);
    throw Error(Error::Kind::program, faults + "'cgc check' finds races; --tolerance allows for more rounding");
}

}  // namespace cgc::command
