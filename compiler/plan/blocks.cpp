// Block sequences in which no block needs another's results.
#include "compiler/analysis/domain.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"
#include "compiler/plan/storage.hpp"
#include "compiler/plan/versions.hpp"

namespace cgc::plan {
namespace {

using namespace ir;
using analysis::Share;

constexpr uint32_t neighbours_considered = 4;
/// A rectangle with shorter rows would waste most of each cache line.
constexpr Wide least_row_bytes = 64;

/// Calls `visit` with each pair of touches, one of each node, that conflict.
template <class Visit>
void for_each_conflict(const Node& first, const Node& second, Visit&& visit) {
    for_each_launch(first, [&](const Launch& own) {
        for_each_launch(second, [&](const Launch& other) {
            for (const Touch& a : own.footprint->touches) {
                for (const Touch& b : other.footprint->touches) {
                    if (analysis::conflict(a, b)) visit(a, b);
                }
            }
        });
    });
}

/// Whether several blocks of one node may reach the same bytes of what the two have in common.
bool blocks_overlap(const Node& first, const Node& second) {
    const auto is_own = [](const Touch& touch) {
        return touch.per_block && analysis::same_owner(*touch.per_block, *touch.per_block);
    };
    bool overlap = false;
    for_each_conflict(first, second, [&](const Touch& a, const Touch& b) { overlap |= !is_own(a) || !is_own(b); });
    return overlap;
}

/// The rectangles of elements, `stride` bytes each, that a grid's blocks may have if they touch a region. A grid-stride
/// loop has rows as long as its step, and each block has some of every row.
std::vector<Share> rectangles_for(const Region& region, Wide stride, Wide count, std::array<int64_t, 2> grid) {
    std::vector<Share> found;
    for (const Dimension& across : region.dimensions) {
        const Wide row = across.period.constant;
        if (!across.period.is_constant() || across.stride < least_row_bytes || row <= across.stride ||
            row % stride != 0 || across.stride % stride != 0 || across.digit > 1)
            continue;
        const int axis = grid[0] == 1 ? 1 : static_cast<int>(across.digit);
        const auto add = [&](Wide rows) {
            const Wide all = rows * row / stride * grid[1 - axis];
            if (across.stride * grid[axis] >= row && all >= count && all < (1 << 30))
                found.push_back({static_cast<int64_t>(across.stride / stride), static_cast<int64_t>(row / stride),
                                 static_cast<uint32_t>(rows), axis, grid});
        };
        if (grid[1 - axis] == 1) add(ceil_div(count * stride, row));
        for (const Dimension& down : region.dimensions) {
            if (down.digit != across.digit && down.stride > 0 && down.stride % row == 0) add(down.stride / row);
        }
    }
    return found;
}

class BlockSearch {
public:
    enum class Shares { runs, rectangles };

    BlockSearch(Graph& graph, std::vector<Node>& nodes, Shares shares)
        : graph_(graph), nodes_(nodes), roles_(nodes.size()), shares_(shares) {}

    void run() {
        for (uint32_t node = 0; node < nodes_.size(); ++node)
            roles_[node].shape = std::get_if<Launch>(&nodes_[node].work);
        for (uint32_t node = 0; node < nodes_.size(); ++node) {
            if (can_take_any_shape(nodes_[node]) && !take_neighbours_shape(node, -1)) take_neighbours_shape(node, 1);
        }
        const auto has_share = [](const Role& role) { return role.share.length != 0; };
        if (shares_ == Shares::rectangles && std::ranges::none_of(roles_, has_share)) return;
        const Proposals proposals{[&](uint32_t node) { return roles_[node].shape != nullptr; },
                                  [&](const Members& a, const Members& b) { return judge(a, b); }};
        const std::vector<Members> groups = gather(graph_, nodes_, proposals);
        std::vector<Node> result;
        result.reserve(groups.size());
        for (const Members& members : groups)
            result.push_back(members.size() == 1 ? std::move(nodes_[members.front()]) : build(members));
        nodes_ = std::move(result);
    }

private:
    /// How a node would run as a step: in the blocks of `shape`, which is its own launch unless it has a share.
    /// Moving a Launch leaves its grid and block where they were.
    struct Role {
        const Launch* shape = nullptr;
        Share share;
    };

    Step step(uint32_t node) const { return {&nodes_[node], roles_[node].share}; }
    Shape shape(uint32_t node) const { return {roles_[node].shape->grid, roles_[node].shape->block}; }

    Obstacle other_shape(uint32_t node) const {
        return {Obstacle::Kind::unsuited, "'" + nodes_[node].origin.name + "' has another launch shape",
                "launch both with the same grid and block"};
    }

    Verdict judge(const Members& a, const Members& b) const {
        const Verdict verdict = check_pairs(a, b, [&](uint32_t earlier, uint32_t later) -> Verdict {
            // The shape is the real reason only if each block keeps to its own data.
            const bool is_late = roles_[earlier].shape->stand_ins || roles_[later].shape->stand_ins;
            if (!is_late && shape(earlier) != shape(later) && !blocks_overlap(nodes_[earlier], nodes_[later]))
                return other_shape(earlier);
            return check_order(graph_, Scope::block, step(earlier), step(later));
        });
        if (!verdict && shape(a.front()) != shape(b.front())) return other_shape(a.back());
        return verdict ? verdict : size_of(graph_, nodes_, merged(a, b)).check(Form::straight);
    }

    bool can_take_any_shape(const Node& node) const {
        return (domain_of(node) || thread_sequence(node)) && all_launches(node, [&](const Launch& launch) {
                   const Footprint& footprint = *launch.footprint;
                   const Expr count = footprint.domain->count;
                   return graph_.exprs.known(count) != Known::device && graph_.exprs.range(count).high < (1 << 30) &&
                          !launch.reduction && !footprint.has_other_effects && can_be_wrapped(graph_, launch);
               });
    }

    /// How many of the guest's elements go with one block of the host, judging by the first data that they share.
    std::vector<Share> find_run(uint32_t guest, uint32_t host) const {
        const Launch& line = *roles_[host].shape;
        ExprPool& exprs = graph_.exprs;
        if (exprs.as_integer(line.grid[0]) != 1 && exprs.as_integer(line.grid[1]) != 1) return {};
        const Expr along = line.grid[exprs.as_integer(line.grid[0]) == 1 ? 1 : 0];
        const Expr count = element_count(nodes_[guest]);
        const Wide blocks = exprs.range(along).high;
        Wide length = blocks == 1 ? exprs.range(count).high : 0;
        for_each_conflict(nodes_[guest], nodes_[host], [&](const Touch& a, const Touch& b) {
            if (length != 0 || !a.per_element || a.per_element->stride <= 0) return;
            if (const std::optional<Region> region = block_region(graph_, b, roles_[host].share))
                length = region->stride / a.per_element->stride;
        });
        if (length <= 0 || length * blocks > INT32_MAX) return {};
        analysis::Binding binding{graph_, *graph_.kernels[line.kernel].summary, line};
        const Expr all_shares = exprs.binary(Op::multiply, along, exprs.integer(static_cast<int64_t>(length)));
        if (!analysis::covers(binding, all_shares, count)) return {};
        return {{static_cast<int64_t>(length)}};
    }

    std::vector<Share> find_rectangles(uint32_t guest, uint32_t host) const {
        const ExprPool& exprs = graph_.exprs;
        const std::array grid{exprs.as_integer(roles_[host].shape->grid[0]).value_or(0),
                              exprs.as_integer(roles_[host].shape->grid[1]).value_or(0)};
        std::vector<Share> found;
        for_each_conflict(nodes_[guest], nodes_[host], [&](const Touch& a, const Touch& b) {
            if (!found.empty() || std::ranges::min(grid) < 1 || !a.per_element || a.per_element->stride <= 0) return;
            if (const std::optional<Region> region = block_region(graph_, b, roles_[host].share)) {
                const Wide count = exprs.range(element_count(nodes_[guest])).high;
                found = rectangles_for(*region, a.per_element->stride, count, grid);
            }
        });
        return found;
    }

    /// Whether the guest loses nothing by running in the host's blocks.
    bool suits(const Node& guest, uint32_t host, const Share& share) const {
        const Wide threads = shape(host).threads();
        const Wide all_threads = graph_.exprs.range(block_count(graph_, shape(host))).high * threads;
        // A thread's elements wait for each other, which only other threads can hide.
        const Wide most_each = 2 * all_threads >= full_wave(graph_) ? 16 : 4;
        if (share.length * share.rows > most_each * threads) return false;
        if (all_launches(guest, [](const Launch& launch) { return !launch.footprint->has_long_loops(); })) return true;
        // Nothing says how long a loop takes, so its threads must keep all of the GPU busy, to the last wave.
        const KernelRef& kernel = graph_.kernels[roles_[host].shape->kernel];
        uint32_t registers = 0;
        for_each_launch(guest, [&](const Launch& launch) {
            registers = std::max(registers, graph_.kernels[launch.kernel].registers);
        });
        const int64_t held = occupancy(graph_, registers);
        const Wide wave = held * graph_.settings.gpu.multiprocessors;
        return share.pitch != 0 && share.length % threads == 0 && occupancy(graph_, kernel.registers) >= held &&
               kernel.summary->static_shared_bytes + roles_[host].shape->shared_bytes <=
                   shared_bytes_a_thread(graph_) * threads / 4 &&
               threads * graph_.settings.gpu.blocks_per_multiprocessor >= held &&
               10 * all_threads >= 9 * ceil_div(all_threads, wave) * wave;
    }

    /// Tries the nearest node in one direction that it conflicts with, if that must keep its blocks.
    bool take_neighbours_shape(uint32_t guest, int direction) {
        uint32_t host = guest + direction;
        for (uint32_t tried = 1;
             host < nodes_.size() && !find_conflict(nodes_[guest].effects, nodes_[host].effects).first;
             host += direction) {
            if (++tried > neighbours_considered) return false;
        }
        if (host >= nodes_.size() || !roles_[host].shape || roles_[host].shape->footprint->domain) return false;
        if (roles_[host].shape->stand_ins) return false;
        if (graph_.exprs.as_integer(roles_[host].shape->grid[2]) != 1) return false;
        for (const Share& share : shares_ == Shares::runs ? find_run(guest, host) : find_rectangles(guest, host)) {
            if (!suits(nodes_[guest], host, share)) continue;
            const Role own = std::exchange(roles_[guest], {roles_[host].shape, share});
            if (!judge({std::min(guest, host)}, {std::max(guest, host)})) return true;
            roles_[guest] = own;
        }
        return false;
    }

    Node build(const Members& members) {
        Sequence sequence{.scope = Scope::block, .shape = shape(members.front())};
        sequence.steps.nodes = take(nodes_, members);
        for (size_t i = 0; i < members.size(); ++i) {
            const Share& share = roles_[members[i]].share;
            if (share.length == 0) continue;
            Node& guest = sequence.steps.nodes[i];
            run_by_element(graph_, guest);
            Elements& elements = thread_sequence(guest)->elements;
            elements = {.count = elements.count,
                        .rounds = share.rows,
                        .pitch = share.pitch,
                        .share = share.length,
                        .share_axis = share.axis};
            ++graph_.statistics[share.pitch == 0 ? "launches given a neighbour's shape"
                                                 : "launches run in a neighbour's rectangles"];
        }
        graph_.statistics["launches fused by block"] += members.size();
        return node_for(std::move(sequence));
    }

    Graph& graph_;
    std::vector<Node>& nodes_;
    std::vector<Role> roles_;
    Shares shares_;
};

}  // namespace

void plan_blocks(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) { BlockSearch(graph, body.nodes, BlockSearch::Shares::runs).run(); });
    Versions versions(graph, Versions::Aim::tiles);
    const std::vector<uint32_t> users = count_users(graph);
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            if (has_own_blocks(node) && std::holds_alternative<Sequence>(node.work))
                keep_in_tiles(graph, node, body.id, users);
        }
    });
    versions.rejoin();
}

void plan_rectangles(Graph& graph) {
    for_each_body(graph.body,
                  [&](Body& body) { BlockSearch(graph, body.nodes, BlockSearch::Shares::rectangles).run(); });
}

}  // namespace cgc::plan
