#include <fmt/format.h>

#include <set>
#include <utility>

#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/fusion.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

/// These keep a fused kernel's code, registers and parameters within reason.
constexpr size_t most_parts = 32;
constexpr size_t most_fields = 256;
constexpr uint32_t most_instructions = 8000;
constexpr size_t siblings_considered = 16;
/// Below this many elements a kernel costs its launch, however many of its threads idle.
constexpr int64_t few_elements = 1 << 14;

const kernels::ThreadSpace* space_of(const Node& node) {
    const auto* launch = std::get_if<Launch>(&node.work);
    return launch && launch->footprint->space ? &*launch->footprint->space : nullptr;
}

bool is_reduction(const Node& node) {
    const auto* launch = std::get_if<Launch>(&node.work);
    return launch && launch->reduction;
}

std::string place_of(const kernels::Touch& touch) {
    const kernels::CodePosition& where = touch.access->where;
    return fmt::format("{} at {}:{}", touch.access->writes ? "write" : "read", where.file, where.position.line);
}

/// Nodes are gathered into groups, which stay in an order that respects every dependency.
class Fuser {
public:
    Fuser(Graph& graph, const Options& options, std::vector<Node>& nodes)
        : graph_(graph), options_(options), nodes_(nodes) {}

    std::vector<Node> run() {
        History history;
        for (uint32_t node = 0; node < nodes_.size(); ++node) {
            group_of_.push_back(node);
            groups_.push_back({{node}});
            if (options_.level < 2) continue;
            std::set<uint32_t> before;
            for (const uint32_t earlier : history.add(node, nodes_[node].effects)) {
                before.insert(group_of_[earlier]);
                groups_[group_of_[earlier]].followers.push_back(node);
            }
            if (space_of(nodes_[node])) place(node, before);
            if (group_of_[node] == node && space_of(nodes_[node])) open_.push_back(node);
        }
        std::vector<Node> result;
        for (const Group& group : groups_) {
            if (!group.members.empty()) result.push_back(build(group));
        }
        return result;
    }

private:
    struct Group {
        std::vector<uint32_t> members;
        std::vector<uint32_t> followers;
    };

    /// A node can move up as far as the last group that it depends on.
    void place(uint32_t node, const std::set<uint32_t>& before) {
        const uint32_t last = before.empty() ? 0 : *before.rbegin();
        if (!before.empty()) nodes_[node].why_apart = why_apart(last, node);
        if (!before.empty() && nodes_[node].why_apart.empty()) {
            merge(node, last);
            // Its other producers can move down to it, if nothing in between needs them.
            for (const uint32_t other : before) {
                const auto stays_after = [&](uint32_t follower) {
                    return group_of_[follower] >= last || group_of_[follower] == other;
                };
                if (other != last && std::ranges::all_of(groups_[other].followers, stays_after) &&
                    why_apart(other, last).empty())
                    merge(other, last);
            }
            return;
        }
        for (size_t i = 0; i < std::min(siblings_considered, open_.size()); ++i) {
            const uint32_t sibling = open_[open_.size() - 1 - i];
            if (!before.empty() && sibling <= last) break;
            if (shares_input(sibling, node) && why_apart(sibling, node).empty()) return merge(node, sibling);
        }
    }

    bool shares_input(uint32_t group, uint32_t node) const {
        for (const uint32_t member : groups_[group].members) {
            for (const Effect& a : nodes_[member].effects) {
                for (const Effect& b : nodes_[node].effects) {
                    // At least a byte an element, or it is a table or a scalar that stays in the cache.
                    const Wide common = Wide{std::min(a.end, b.end)} - std::max(a.begin, b.begin);
                    const bool is_memory = graph_.buffers[a.buffer].kind != BufferKind::token;
                    if (a.buffer == b.buffer && is_memory &&
                        common >= graph_.exprs.range(space_of(nodes_[node])->count).high)
                        return true;
                }
            }
        }
        return false;
    }

    void merge(uint32_t from, uint32_t into) {
        Group moved = std::exchange(groups_[from], {});
        Group& group = groups_[into];
        for (const uint32_t member : moved.members) group_of_[member] = into;
        group.members.insert(group.members.end(), moved.members.begin(), moved.members.end());
        group.followers.insert(group.followers.end(), moved.followers.begin(), moved.followers.end());
        std::ranges::sort(group.members);
        ++graph_.statistics["launches fused by element"];
    }

    bool counts_agree(Expr a, Expr b) const {
        const std::optional<int64_t> first = graph_.exprs.as_integer(a), second = graph_.exprs.as_integer(b);
        if (!first || !second) return a == b;
        const auto [small, large] = std::minmax(*first, *second);
        return large <= few_elements || large - small <= large / 4;
    }

    /// Empty if two groups can be one.
    std::string why_apart(uint32_t first, uint32_t second) const {
        size_t fields = 0, instructions = 0;
        for (const uint32_t group : {first, second}) {
            for (const uint32_t member : groups_[group].members) {
                const Node& node = nodes_[member];
                const auto* launch = std::get_if<Launch>(&node.work);
                if (!launch) return "what comes before it is not a launch";
                if (!space_of(node)) return fmt::format("'{}' {}", node.origin.name, launch->footprint->why_no_space);
                for (const Argument& argument : launch->arguments) fields += argument.fields.size();
                instructions += graph_.kernels[launch->kernel].summary->instructions;
            }
        }
        if (groups_[first].members.size() + groups_[second].members.size() > most_parts || fields > most_fields ||
            instructions > most_instructions) {
            return "the fused kernel would be too large";
        }
        for (const uint32_t a : groups_[first].members) {
            for (const uint32_t b : groups_[second].members) {
                if (std::string why = why_apart(nodes_[std::min(a, b)], nodes_[std::max(a, b)]); !why.empty())
                    return why;
            }
        }
        return "";
    }

    std::string why_apart(const Node& a, const Node& b) const {
        const auto unit = [&](const Node& node) { return graph_.kernels[std::get<Launch>(node.work).kernel].unit; };
        if (unit(a) != unit(b)) return fmt::format("'{}' comes from another .cg file", a.origin.name);
        const std::optional<Obstacle> obstacle = find_obstacle(graph_, a, b, &kernels::Touch::per_element);
        const bool is_ignored =
            options_.fault == format::Request::Fault::illegal_fusion && obstacle && obstacle->earlier;
        if (obstacle && !is_ignored) {
            const std::string& name = graph_.buffers[obstacle->buffer].name;
            if (!obstacle->earlier)
                return fmt::format("all of '{}' must finish first, because of '{}'", a.origin.name, name);
            return fmt::format("its {} may meet another thread's {} in '{}'", place_of(*obstacle->later),
                               place_of(*obstacle->earlier), name);
        }
        if (!counts_agree(space_of(a)->count, space_of(b)->count))
            return fmt::format("'{}' has a different number of elements", a.origin.name);
        return "";
    }

    Node build(const Group& group) {
        Node& first = nodes_[group.members.front()];
        const kernels::ThreadSpace* space = space_of(first);
        // `shape_elementwise` turns back the lone launches that gain nothing.
        if (!space || (options_.level < 2 && !is_reduction(first))) return std::move(first);
        Node fused{.origin = first.origin, .why_apart = first.why_apart};
        Elementwise work{.count = space->count};
        for (const uint32_t member : group.members) {
            work.count = graph_.exprs.binary(Op::max, work.count, space_of(nodes_[member])->count);
            work.parts.push_back(std::move(nodes_[member]));
        }
        fused.work = std::move(work);
        add_inner_effects(fused);
        return fused;
    }

    Graph& graph_;
    const Options& options_;
    std::vector<Node>& nodes_;
    std::vector<Group> groups_;  ///< At the position of the node that started each.
    std::vector<uint32_t> group_of_;
    std::vector<uint32_t> open_;
};

}  // namespace

void fuse_elements(Graph& graph, const Options& options) {
    for_each_region(graph.body, [&](Region& region) { region.nodes = Fuser(graph, options, region.nodes).run(); });
}

}  // namespace cgc::passes
