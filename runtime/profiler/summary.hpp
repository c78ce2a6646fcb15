// What is worked out from a profile's runs, for every format.
#pragma once

#include <cgc/profiler.hpp>

#include "runtime/format/image.hpp"

namespace cgc::profiler {

/// The nodes of `Graph::nodes`, with the edges and the bytes that the variant gives them.
std::vector<ProfiledNode> describe_nodes(const std::vector<NodeInfo>& infos, const format::Variant& variant);

/// Sets each run's `wait_ns`.
void find_waits(Profile& profile);

/// The runs that share a name. Times are of their work, without their waits.
struct Group {
    std::string name;
    std::vector<const NodeRun*> runs;  ///< Shortest first.
    uint64_t total_ns = 0;
    uint64_t wait_ns = 0;  ///< Of them all.
    std::optional<double> gigabytes_per_second;
    bool throughput_is_estimate = false;
    std::optional<double> compute_percent;

    double mean_ns() const { return static_cast<double>(total_ns) / runs.size(); }
    /// By nearest rank.
    uint64_t percentile_ns(uint64_t percent) const { return runs[(runs.size() * percent + 99) / 100 - 1]->work_ns(); }
    const NodeRun& longest() const { return *runs.back(); }
};

struct Summary {
    std::vector<Group> groups;  ///< Most time first.
    uint32_t launches = 0;
    /// Over all launches, each from its first start to its last end.
    uint64_t span_ns = 0;
    uint64_t idle_ns = 0;  ///< The part of that in which nothing ran.
    /// In the last launch: the run that ended last, and before each run the one that it waited for longest.
    /// A library's kernel is among them, though it may have no node.
    std::vector<const NodeRun*> critical_path;
};

Summary summarise(const Profile& profile);

struct Throughput {
    std::optional<double> gigabytes_per_second;
    bool is_estimate = false;
};
Throughput throughput(const Profile& profile, const NodeRun& run);
/// Null for a run that isn't the whole of a node's work.
const ProfiledNode* node_of(const Profile& profile, const NodeRun& run);
const char* kind_name(NodeInfo::Kind kind);

/// For each run, the first row of a timeline in which it overlaps no earlier one.
std::vector<uint32_t> timeline_rows(const std::vector<NodeRun>& runs);

/// The table's heading and rows, as text.
std::vector<std::vector<std::string>> table_cells(const Profile& profile, const Summary& summary);
/// The sentences that follow the table.
std::vector<std::string> remarks(const Profile& profile, const Summary& summary);

}  // namespace cgc::profiler
