// Parallel plans.
#include <set>

#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/instructions.hpp"
#include "compiler/plan/search.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

constexpr size_t groups_considered = 8;
constexpr uint32_t any_threads = 0;
constexpr size_t most_branches = 16;
/// In launches of a small node.
constexpr double longest_branch = 40;

/// The threads that a node needs in each block, if it can be given some of another kernel's blocks.
std::optional<uint32_t> threads_needed(Graph& graph, const Node& node) {
    // A node that takes longer hides its own launch, and its successor may find its data in the cache.
    if (time_to_move(graph, bytes_moved(graph, node)) > 1.75 * graph.settings.gpu.latency.node) return std::nullopt;
    const Sequence* sequence = thread_sequence(node);
    if (sequence ? sequence->elements.most_blocks != 0 : !has_own_blocks(node) || !can_move_blocks(graph, node))
        return std::nullopt;
    const Shape shape = shape_of(graph, node);
    const Wide blocks = graph.exprs.range(block_count(graph, shape)).high;
    if (blocks == 0 || blocks > (1 << 20)) return std::nullopt;
    return sequence ? any_threads : shape.threads();
}

struct Group {
    Members members;
    uint32_t threads = any_threads;
    Size size;
    Wide all_threads = 0;
    Wide element_threads = 0;  ///< Of the members that take any block.
    Interval occupancies{Interval::infinity, 0};

    bool add(Graph& graph, const Node& node, uint32_t needed) {
        if (threads != any_threads && needed != any_threads && threads != needed) return false;
        threads = std::max(threads, needed);
        size.add(graph, node);
        all_threads += threads_started(graph, node);
        element_threads += needed == any_threads ? threads_started(graph, node) : 0;
        // Many elements mustn't be dealt out in another member's tiny blocks.
        if (threads != any_threads && threads < 64 && element_threads > graph.settings.gpu.multiprocessors * threads)
            return false;
        occupancies = occupancies.hull(Interval::point(occupancy(graph, registers_needed(graph, node))));
        // All members get the registers of the heaviest, which matters once they don't all fit on the GPU.
        return !size.check(Form::tabled) && (all_threads <= graph.settings.gpu.multiprocessors * occupancies.low ||
                                             2 * occupancies.low > occupancies.high);
    }
};

/// `level` holds nodes at one depth, of which none can depend on another.
void plan_level(Graph& graph, std::vector<Node>& nodes, const Members& level, std::vector<Node>& result) {
    std::vector<Group> groups;
    for (const uint32_t node : level) {
        const std::optional<uint32_t> threads = level.size() > 1 ? threads_needed(graph, nodes[node]) : std::nullopt;
        if (!threads) {
            result.push_back(std::move(nodes[node]));
            continue;
        }
        // A level's nodes are independent, but the proof of that may have gone through a third.
        const auto conflicts = [&](uint32_t member) {
            return find_conflict(nodes[member].effects, nodes[node].effects).first;
        };
        const auto takes_it = [&](Group group) {
            return group.add(graph, nodes[node], *threads) && std::ranges::none_of(group.members, conflicts);
        };
        auto home = std::find_if(groups.end() - std::min(groups.size(), groups_considered), groups.end(), takes_it);
        if (home == groups.end()) home = groups.emplace(home);
        home->add(graph, nodes[node], *threads);
        home->members.push_back(node);
    }
    for (const Group& group : groups) {
        Parallel parallel{take(nodes, group.members), group.threads == any_threads ? usual_threads : group.threads};
        if (parallel.members.size() == 1) {
            result.push_back(std::move(parallel.members.front()));
            continue;
        }
        for (Node& member : parallel.members) {
            if (Sequence* sequence = thread_sequence(member)) sequence->shape.block[0] = parallel.threads;
        }
        graph.statistics["siblings batched"] += parallel.members.size();
        result.push_back(node_for(std::move(parallel)));
    }
}

/// Whether a node with blocks of its own is quick enough for a fork and a join of the graph to matter.
bool is_short_branch(Graph& graph, const Node& node) {
    if (!has_own_blocks(node) || domain_of(node) || !can_move_blocks(graph, node)) return false;
    const auto threads = static_cast<double>(threads_started(graph, node));
    const bool loses_nothing = all_launches(node, [&](const Launch& launch) {
        const KernelRef& kernel = graph.kernels[launch.kernel];
        // Pointers from a table aren't __restrict__, which a loop that stores may need.
        return can_be_wrapped(graph, launch) && kernel.kernel->min_blocks == 0 &&
               std::ranges::none_of(launch.footprint->touches, [](const Touch& touch) {
                   return touch.access->writes && touch.access->loop != kernels::Loop::none;
               });
    });
    const format::GpuDescription& gpu = graph.settings.gpu;
    const double time = std::max(time_to_move(graph, bytes_moved(graph, node)),
                                 threads * instructions_a_thread(graph, node) / gpu.instructions_per_microsecond);
    return loses_nothing && threads > 0 && time <= longest_branch * gpu.latency.node;
}

/// Only as a whole do they spare the graph a fork and a join.
bool batch_branches(Graph& graph, std::vector<Node>& nodes, const Members& branches) {
    const uint32_t threads = shape_of(graph, nodes[branches.front()]).threads();
    Group group;
    uint64_t shared_bytes = 0;
    std::set<KernelId> kernels;
    for (const uint32_t branch : branches) {
        const Node& node = nodes[branch];
        const auto conflicts = [&](uint32_t member) {
            return find_conflict(nodes[member].effects, node.effects).first;
        };
        if (!is_short_branch(graph, node) || !group.add(graph, node, shape_of(graph, node).threads()) ||
            std::ranges::any_of(group.members, conflicts))
            return false;
        group.members.push_back(branch);
        for_each_launch(node, [&](const Launch& launch) { kernels.insert(launch.kernel); });
        shared_bytes = std::max<uint64_t>(shared_bytes, dynamic_shared_bytes(node));
    }
    for (const KernelId kernel : kernels) shared_bytes += graph.kernels[kernel].summary->static_shared_bytes;
    if (std::cmp_greater(shared_bytes, shared_bytes_a_thread(graph) * threads)) return false;
    graph.statistics["branches batched"] += branches.size();
    nodes[branches.front()] = node_for(Parallel{take(nodes, branches), threads});
    return true;
}

}  // namespace

void plan_branches(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) {
        std::map<Neighbours, Members> forks;
        uint32_t position = 0;
        for (Neighbours& neighbours : find_neighbours(body.nodes)) forks[std::move(neighbours)].push_back(position++);
        Members rest;
        for (auto& [neighbours, branches] : forks) {
            const bool is_between = !neighbours.before.empty() || !neighbours.after.empty();
            if (is_between && branches.size() > 1 && branches.size() <= most_branches &&
                batch_branches(graph, body.nodes, branches))
                branches.resize(1);
            rest.insert(rest.end(), branches.begin(), branches.end());
        }
        std::ranges::sort(rest);
        body.nodes = take(body.nodes, rest);
    });
}

void plan_siblings(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) {
        History history;
        std::vector<uint32_t> depths;
        std::vector<Members> levels;
        for (uint32_t node = 0; node < body.nodes.size(); ++node) {
            uint32_t depth = 0;
            for (const uint32_t earlier : history.add(node, body.nodes[node].effects))
                depth = std::max(depth, depths[earlier] + 1);
            depths.push_back(depth);
            if (depth == levels.size()) levels.emplace_back();
            levels[depth].push_back(node);
        }
        const auto can_join = [&](uint32_t node) { return threads_needed(graph, body.nodes[node]).has_value(); };
        const auto has_siblings = [&](const Members& level) {
            return level.size() > 1 && std::ranges::count_if(level, can_join) > 1;
        };
        if (std::ranges::none_of(levels, has_siblings)) return;
        std::vector<Node> result;
        for (const Members& level : levels) plan_level(graph, body.nodes, level, result);
        body.nodes = std::move(result);
    });
}

}  // namespace cgc::plan
