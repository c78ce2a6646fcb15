// The summary as text.
#include <fmt/format.h>

#include <algorithm>

#include "runtime/profiler/summary.hpp"

namespace cgc::profiler {
namespace {

constexpr size_t most_path_names = 12;

std::string microseconds(double nanoseconds) { return fmt::format("{:.2f}", nanoseconds / 1000); }

std::string number(const std::optional<double>& value) {
    return value ? fmt::format("{:.{}f}", *value, *value < 100 ? 1 : 0) : "?";
}

std::string shape(const std::array<uint32_t, 3>& extents) {
    const size_t used = extents[2] > 1 ? 3 : extents[1] > 1 ? 2 : 1;
    return fmt::to_string(fmt::join(extents.begin(), extents.begin() + used, "x"));
}

/// Names in the order in which they first appear, so that a loop reads as one trip.
std::string path_text(const std::vector<const NodeRun*>& path) {
    std::vector<std::pair<std::string, size_t>> counts;
    for (const NodeRun* run : path) {
        auto found =
            std::find_if(counts.begin(), counts.end(), [&](const auto& entry) { return entry.first == run->name; });
        if (found == counts.end()) found = counts.emplace(counts.end(), run->name, 0);
        ++found->second;
    }
    std::vector<std::string> parts;
    for (const auto& [name, count] : counts) {
        if (parts.size() == most_path_names) {
            parts.push_back(fmt::format("{} more", counts.size() - most_path_names));
            break;
        }
        parts.push_back(count == 1 ? name : fmt::format("{} (x{})", name, count));
    }
    return fmt::to_string(fmt::join(parts, " > "));
}

}  // namespace

std::vector<std::vector<std::string>> table_cells(const Profile& profile, const Summary& summary) {
    std::vector<std::vector<std::string>> rows{{"name", "count", "total us", "mean", "min", "max", "p95", "wait",
                                                "GB/s", "SM %", "grid", "block", "shared", "regs", "local", "occ %"}};
    for (const Group& group : summary.groups) {
        const NodeRun& run = group.longest();
        const bool estimated = group.throughput_is_estimate && group.gigabytes_per_second;
        std::vector<std::string> row{
            group.name,
            std::to_string(group.runs.size()),
            microseconds(group.total_ns),
            microseconds(group.mean_ns()),
            microseconds(group.runs[0]->work_ns()),
            microseconds(run.work_ns()),
            microseconds(group.percentile_ns(95)),
            group.wait_ns == 0 ? "-" : microseconds(static_cast<double>(group.wait_ns) / group.runs.size()),
            (estimated ? "~" : "") + number(group.gigabytes_per_second)};
        if (run.kind == NodeInfo::Kind::kernel) {
            const ProfiledNode* node = node_of(profile, run);
            row.insert(row.end(), {number(group.compute_percent), shape(run.grid), shape(run.block),
                                   fmt::format("{}+{}", run.static_shared_bytes, run.dynamic_shared_bytes),
                                   std::to_string(run.registers), std::to_string(run.local_bytes),
                                   number(node ? node->occupancy : std::nullopt)});
        }
        row.resize(rows[0].size(), "-");
        rows.push_back(std::move(row));
    }
    return rows;
}

std::vector<std::string> remarks(const Profile& profile, const Summary& summary) {
    std::vector<std::string> lines;
    if (summary.span_ns == 0) {
        lines.emplace_back("No kernel, copy or fill ran.");
    } else {
        lines.push_back(fmt::format("A launch takes {} us, the mean of {}. For {:.1f}% of that, nothing runs.",
                                    microseconds(static_cast<double>(summary.span_ns) / summary.launches),
                                    summary.launches, 100.0 * summary.idle_ns / summary.span_ns));
    }
    uint64_t path_ns = 0;
    for (const NodeRun* run : summary.critical_path) path_ns += run->work_ns();
    if (path_ns != 0) {
        lines.push_back(
            fmt::format("Critical path, {} us of work: {}", microseconds(path_ns), path_text(summary.critical_path)));
    }
    if (std::ranges::any_of(summary.groups, &Group::wait_ns))
        lines.emplace_back(
            "wait is the mean time for which a kernel that started early waited. The other times leave it out.");
    if (std::any_of(summary.groups.begin(), summary.groups.end(),
                    [](const Group& group) { return group.throughput_is_estimate; })) {
        lines.emplace_back(
            "~ is an estimate, from the bytes that a node may touch. ? is unknown without hardware counters.");
    }
    lines.insert(lines.end(), profile.notes.begin(), profile.notes.end());
    return lines;
}

}  // namespace cgc::profiler

std::string cgc::Profile::table() const {
    const profiler::Summary summary = profiler::summarise(*this);
    const auto rows = profiler::table_cells(*this, summary);
    std::vector<size_t> widths(rows[0].size());
    for (const auto& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string text = fmt::format("{} on {}\n\n", graph, device);
    for (const auto& row : rows) {
        text += fmt::format("{:<{}}", row[0], widths[0]);
        for (size_t i = 1; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
        text += '\n';
    }
    return text + fmt::format("\n{}\n", fmt::join(profiler::remarks(*this, summary), "\n"));
}
