#include "runtime/profiler/summary.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace cgc::profiler {
namespace {

using Kind = NodeInfo::Kind;

/// Bytes that several reads, or several writes, share count once.
uint64_t distinct_bytes(std::vector<format::Effect> effects) {
    const auto key = [](const format::Effect& effect) {
        return std::tuple(effect.buffer, effect.writes, effect.begin);
    };
    std::sort(effects.begin(), effects.end(), [&](const auto& a, const auto& b) { return key(a) < key(b); });
    std::map<std::pair<uint32_t, bool>, uint64_t> counted_to;
    uint64_t bytes = 0;
    for (const format::Effect& effect : effects) {
        uint64_t& end = counted_to[{effect.buffer, effect.writes}];
        if (effect.end > std::max(end, effect.begin)) bytes += effect.end - std::max(end, effect.begin);
        end = std::max(end, effect.end);
    }
    return bytes;
}

void add_nodes(const std::vector<format::Node>& list, const std::vector<NodeInfo>& infos,
               std::vector<ProfiledNode>& nodes) {
    std::vector<uint32_t> indices;
    for (const format::Node& node : list) {
        indices.push_back(nodes.size());
        ProfiledNode& added = nodes.emplace_back(ProfiledNode{.info = infos.at(indices.back())});
        added.analysed_bytes = distinct_bytes(node.effects);
        for (const format::Dependency& dependency : node.dependencies) {
            added.dependencies.push_back(indices[dependency.node]);
            added.starts_early |= dependency.programmatic;
        }
        for (const auto& body : node.bodies) add_nodes(body, infos, nodes);
    }
}

/// Follows one launch's runs in order, and finds what each waited for.
class PathFinder {
public:
    explicit PathFinder(const Profile& profile)
        : nodes_(profile.nodes), latest_(nodes_.size()), last_nodes_(nodes_.size()) {
        for (const ProfiledNode& node : nodes_) {
            if (node.info.parent < 0) continue;
            std::set<uint32_t>& last = last_nodes_[node.info.parent];
            for (const uint32_t dependency : node.dependencies) last.erase(dependency);
            last.insert(node.info.index);
        }
    }

    void add(const NodeRun& run) {
        if (!run.node) return add_untraced(run);
        const NodeRun* before = nullptr;
        const auto consider = [&](const NodeRun* other) {
            if (other && (!before || other->end_ns() > before->end_ns())) before = other;
        };
        // A library's kernels follow each other within one node.
        if (nodes_[*run.node].info.kind == Kind::extern_graph) consider(latest_[*run.node]);
        std::vector<uint32_t> pending{*run.node};
        std::set<uint32_t> visited;
        while (!pending.empty()) {
            const ProfiledNode& node = nodes_[pending.back()];
            pending.pop_back();
            for (const uint32_t dependency : node.dependencies) {
                consider(latest_[dependency]);
                if (nodes_[dependency].info.kind == Kind::extern_graph && untraced_ &&
                    untraced_->end_ns() <= run.start_ns)
                    consider(untraced_);
                // A branch, or a node with an empty grid, may have run nothing.
                const bool may_be_empty = !latest_[dependency] || nodes_[dependency].info.kind >= Kind::if_else;
                if (may_be_empty && visited.insert(dependency).second) pending.push_back(dependency);
            }
            if (!node.dependencies.empty() || node.info.parent < 0) continue;
            for (const uint32_t last : last_nodes_[node.info.parent]) {
                const NodeRun* trip_before = latest_[last];
                if (trip_before && trip_before->end_ns() <= run.start_ns) consider(trip_before);
            }
            if (visited.insert(node.info.parent).second) pending.push_back(node.info.parent);
        }
        waited_for_[&run] = before;
        for (int node = *run.node; node >= 0; node = nodes_[node].info.parent) keep_later(latest_[node], run);
        keep_later(last_, run);
    }

    const NodeRun* waited_for(const NodeRun& run) const { return waited_for_.at(&run); }

    std::vector<const NodeRun*> path() const {
        std::vector<const NodeRun*> path;
        for (const NodeRun* run = last_; run; run = waited_for_.at(run)) path.push_back(run);
        std::reverse(path.begin(), path.end());
        return path;
    }

private:
    /// A library's kernel that CUPTI doesn't tie to its extern is taken to follow whatever ended last before it.
    void add_untraced(const NodeRun& run) {
        const NodeRun* before = last_;
        while (before && before->end_ns() > run.start_ns) before = waited_for_.at(before);
        waited_for_[&run] = before;
        keep_later(untraced_, run);
        keep_later(last_, run);
    }

    static void keep_later(const NodeRun*& kept, const NodeRun& run) {
        if (!kept || run.end_ns() >= kept->end_ns()) kept = &run;
    }

    const std::vector<ProfiledNode>& nodes_;
    std::vector<const NodeRun*> latest_;          ///< Of each node, or of those inside it.
    std::vector<std::set<uint32_t>> last_nodes_;  ///< Of each conditional node's bodies.
    std::map<const NodeRun*, const NodeRun*> waited_for_;
    const NodeRun* last_ = nullptr;
    const NodeRun* untraced_ = nullptr;
};

/// Means are weighted by time, and unknown unless they are known for every run.
void finish_group(const Profile& profile, Group& group) {
    std::sort(group.runs.begin(), group.runs.end(), [](auto* a, auto* b) { return a->work_ns() < b->work_ns(); });
    const auto mean = [&](const auto& measure) -> std::optional<double> {
        double sum = 0;
        for (const NodeRun* run : group.runs) {
            const std::optional<double> value = measure(*run);
            if (!value || group.total_ns == 0) return {};
            sum += *value * run->work_ns();
        }
        return sum / group.total_ns;
    };
    group.gigabytes_per_second = mean([&](const NodeRun& run) {
        const Throughput rate = throughput(profile, run);
        group.throughput_is_estimate |= rate.is_estimate;
        return rate.gigabytes_per_second;
    });
    group.compute_percent = mean([&](const NodeRun& run) {
        const ProfiledNode* node = node_of(profile, run);
        return node ? node->compute_percent : std::nullopt;
    });
}

}  // namespace

std::vector<ProfiledNode> describe_nodes(const std::vector<NodeInfo>& infos, const format::Variant& variant) {
    std::vector<ProfiledNode> nodes;
    add_nodes(variant.nodes, infos, nodes);
    return nodes;
}

void find_waits(Profile& profile) {
    std::optional<PathFinder> finder;
    const NodeRun* previous = nullptr;
    for (NodeRun& run : profile.runs) {
        if (!previous || previous->launch != run.launch) finder.emplace(profile);
        previous = &run;
        finder->add(run);
        const NodeRun* before = finder->waited_for(run);
        if (before && run.node && profile.nodes[*run.node].starts_early)
            run.wait_ns = std::clamp(before->end_ns(), run.start_ns, run.end_ns()) - run.start_ns;
    }
}

Summary summarise(const Profile& profile) {
    Summary summary;
    std::map<std::string, Group> groups;
    PathFinder finder(profile);
    const NodeRun* previous = nullptr;
    uint64_t busy_until = 0;
    for (const NodeRun& run : profile.runs) {
        Group& group = groups[run.name];
        group.name = run.name;
        group.runs.push_back(&run);
        group.total_ns += run.work_ns();
        group.wait_ns += run.wait_ns;

        if (!previous || previous->launch != run.launch) {
            ++summary.launches;
            busy_until = run.start_ns;
        }
        previous = &run;
        summary.idle_ns += std::max(run.start_ns, busy_until) - busy_until;
        summary.span_ns += std::max(run.end_ns(), busy_until) - busy_until;
        busy_until = std::max(run.end_ns(), busy_until);
        if (run.launch == profile.runs.back().launch) finder.add(run);
    }
    summary.critical_path = finder.path();
    for (auto& [name, group] : groups) finish_group(profile, summary.groups.emplace_back(std::move(group)));
    std::sort(summary.groups.begin(), summary.groups.end(),
              [](const Group& a, const Group& b) { return a.total_ns > b.total_ns; });
    return summary;
}

const ProfiledNode* node_of(const Profile& profile, const NodeRun& run) {
    return run.node && profile.nodes[*run.node].info.kind != Kind::extern_graph ? &profile.nodes[*run.node] : nullptr;
}

Throughput throughput(const Profile& profile, const NodeRun& run) {
    const ProfiledNode* node = node_of(profile, run);
    if (node && node->dram_gigabytes_per_second) return {node->dram_gigabytes_per_second, false};
    if (!node || run.work_ns() == 0) return {};
    return {static_cast<double>(node->analysed_bytes) / run.work_ns(), true};
}

const char* kind_name(Kind kind) {
    constexpr const char* names[] = {"kernel", "memcpy", "memset", "host", "extern", "if", "while"};
    return names[static_cast<size_t>(kind)];
}

std::vector<uint32_t> timeline_rows(const std::vector<NodeRun>& runs) {
    std::vector<uint64_t> ends;
    std::vector<uint32_t> rows;
    for (const NodeRun& run : runs) {
        const size_t row =
            std::find_if(ends.begin(), ends.end(), [&](uint64_t end) { return end <= run.start_ns; }) - ends.begin();
        ends.resize(std::max(ends.size(), row + 1));
        ends[row] = run.end_ns();
        rows.push_back(row);
    }
    return rows;
}

}  // namespace cgc::profiler
