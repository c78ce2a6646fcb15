// Brick sequences.
#include <bit>
#include <cmath>

#include "compiler/choices.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/brick_cost.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"
#include "compiler/plan/storage.hpp"

namespace cgc::plan {
namespace {

using namespace ir;
using analysis::ThreadBox;

/// The digits that lie along the grid's x, y and z.
using Order = std::array<uint32_t, 3>;

/// NVRTC's time grows faster than the code.
constexpr Wide most_instructions = 8000;
constexpr Wide least_shared_trips = 16;

Wide volume(const PerDigit& extents) { return extents[0] * extents[1] * extents[2]; }

const kernels::Summary& summary_of(const Graph& graph, const Node& launch) {
    return *graph.kernels[std::get<Launch>(launch.work).kernel].summary;
}

std::optional<ThreadBox> box_of(Graph& graph, const Node& node) {
    const Domain* domain = domain_of(node);
    if (!domain || !can_be_wrapped(graph, std::get<Launch>(node.work)) || summary_of(graph, node).reads_real_block)
        return std::nullopt;
    std::optional<ThreadBox> box = analysis::find_thread_box(graph, std::get<Launch>(node.work));
    const auto is_modest = [&](const Domain::Digit& digit) {
        return graph.exprs.known(digit.extent) != Known::device && graph.exprs.range(digit.extent).high <= INT32_MAX;
    };
    return box && std::ranges::all_of(box->footprint.domain->digits, is_modest) ? box : std::nullopt;
}

/// A sequence of one launch, numbered as its box is, with what it writes in registers where that can be.
Node in_box(Graph& graph, Node launch, const ThreadBox& box) {
    const auto footprint = std::make_shared<Footprint>(box.footprint);
    std::get<Launch>(launch.work).footprint = footprint;
    run_by_element(graph, launch);
    std::erase_if(std::get<Sequence>(launch.work).storage, [](const Storage& storage) { return !storage.stores; });
    // Elsewhere this is said of all elements, and not only of those in the box.
    for (Touch& touch : footprint->touches) touch.is_universal = false;
    return launch;
}

/// With `width` threads along x if there are so many, and the rest along y and then z.
void fill_block(ThreadLayout& layout, const PerDigit& extents, const Order& order, Wide width, Wide threads) {
    const auto wanted = [&](uint32_t digit) {
        return Wide{std::bit_ceil(static_cast<uint64_t>(ceil_div(extents[digit], layout.brick[digit])))};
    };
    layout.block = {1, 1, 1};
    layout.block[order[0]] = std::min({width, threads, wanted(order[0])});
    for (const int axis : {1, 2, 0}) {
        Wide& along = layout.block[order[axis]];
        along = std::min({along * threads / volume(layout.block), wanted(order[axis]), Wide{axis == 2 ? 64 : 1024}});
    }
    Wide lanes = 32;
    for (const uint32_t digit : order) lanes /= layout.warp[digit] = std::min(lanes, layout.block[digit]);
}

/// The launch's own blocks and warps.
ThreadLayout as_written(Graph& graph, const Node& node, const ThreadBox& box, const PerDigit& extents) {
    const auto& launch = std::get<Launch>(node.work);
    std::array<Wide, 3> warp{};
    Wide lanes = 32;
    for (int axis = 0; axis < 3; ++axis) lanes /= warp[axis] = std::min<Wide>(lanes, launch.block[axis]);
    ThreadLayout layout;
    Wide blocks = 1;
    std::array<bool, 3> has_digit{};
    for (size_t i = 0; i < box.footprint.domain->digits.size(); ++i) {
        const Domain::Digit& digit = box.footprint.domain->digits[i];
        if (digit.kind != Domain::Digit::Kind::block) {
            layout.warp[i] = warp[digit.axis];
            layout.block[i] = launch.block[digit.axis];
        }
        blocks *= ceil_div(extents[i], layout.block[i]);
        has_digit[digit.axis] = true;
    }
    for (int axis = 0; axis < 3; ++axis) {
        if (!has_digit[axis] && !summary_of(graph, node).reads_axis[axis])
            layout.repeats *= ceil_div(launch.block[axis], warp[axis]);
    }
    const Wide started = graph.exprs.range(block_count(graph, shape_of(graph, node))).high;
    layout.idle_blocks = std::max<Wide>(0, started - blocks);
    return layout;
}

struct Proposal {
    Order order{};
    ThreadLayout layout;
    double time = INFINITY;
};

/// The quickest order of the digits and shape of a block. `brick_for` gives the bricks for an order.
Proposal quickest(const BrickCost& cost, size_t digits, std::span<const Wide> widths, std::span<const Wide> sizes,
                  const std::function<PerDigit(const Order&)>& brick_for) {
    constexpr Wide most_blocks_in_y_or_z = 65535;
    Proposal best;
    for (uint32_t lowest = 0; lowest < std::max<size_t>(1, digits); ++lowest) {
        Proposal next{{0, 1, 2}};
        std::rotate(next.order.begin(), next.order.begin() + lowest, next.order.begin() + lowest + 1);
        next.layout.brick = brick_for(next.order);
        const auto fits = [&](uint32_t digit) {
            return cost.extents()[digit] <= most_blocks_in_y_or_z * next.layout.brick[digit] * next.layout.block[digit];
        };
        for (const Wide threads : sizes) {
            for (const Wide width : widths) {
                fill_block(next.layout, cost.extents(), next.order, width, threads);
                next.time = cost.time(next.layout);
                // Earlier proposals are the usual ones.
                if (next.time < 0.9 * best.time && fits(next.order[1]) && fits(next.order[2])) best = next;
            }
        }
    }
    return best;
}

/// Turns a thread sequence into a brick sequence.
void lay_out(Graph& graph, Node& node, Bricks bricks, const Proposal& proposal) {
    auto& sequence = std::get<Sequence>(node.work);
    ExprPool& exprs = graph.exprs;
    const std::vector<Domain::Digit>& digits = domain_of(sequence.steps.nodes[bricks.leader])->digits;
    sequence.scope = Scope::brick;
    sequence.elements = {.count = sequence.elements.count};
    sequence.shape = {{exprs.integer(1), exprs.integer(1), exprs.integer(1)}};
    for (size_t axis = 0; axis < digits.size(); ++axis) {
        const uint32_t digit = proposal.order[axis];
        bricks.axes.push_back({digit, static_cast<uint32_t>(proposal.layout.brick[digit])});
        sequence.shape.block[axis] = static_cast<uint32_t>(proposal.layout.block[digit]);
        const Expr working =
            exprs.binary(Op::subtract, digits[digit].extent, exprs.integer(static_cast<int64_t>(digits[digit].first)));
        sequence.shape.grid[axis] = pieces(graph, exprs.binary(Op::max, working, exprs.integer(0)),
                                           int64_t{sequence.shape.block[axis]} * bricks.axes.back().length);
    }
    bricks.lockstep_loops.resize(sequence.steps.nodes.size());
    sequence.bricks = std::make_shared<const Bricks>(std::move(bricks));
}

/// The elements that the box has at least.
Wide fewest_elements(const Graph& graph, const ThreadBox& box) {
    Wide count = 1;
    for (const Domain::Digit& digit : box.footprint.domain->digits)
        count *= std::max<Wide>(0, graph.exprs.range(digit.extent).low - digit.first);
    return count;
}

/// A thread sequence of one launch that stores to a buffer that it reads: no load can then pass a store.
bool updates_in_memory(const Graph& graph, const Sequence& sequence) {
    if (sequence.steps.nodes.size() != 1 || sequence.elements.rounds == 1 || !sequence.storage.empty()) return false;
    const std::vector<const Touch*> streams = loose_streams(graph, sequence);
    return std::ranges::any_of(streams, [&](const Touch* store) {
        return store->access->writes && std::ranges::any_of(streams, [&](const Touch* load) {
                   return load->access->reads && load->buffer == store->buffer;
               });
    });
}

void reshape(Graph& graph, Node& node) {
    const Sequence* coarsened = thread_sequence(node);
    const Node& launch = coarsened ? coarsened->steps.nodes.front() : node;
    // Tiny blocks that all fit on the GPU keep threads whose loops branch differently in different warps.
    const Shape own_shape = shape_of(graph, launch);
    const format::GpuDescription& gpu = graph.settings.gpu;
    if (own_shape.threads() < 32 && footprint_of(launch).has_long_loops() &&
        graph.exprs.range(block_count(graph, own_shape)).high <= gpu.multiprocessors * gpu.blocks_per_multiprocessor)
        return;
    const std::optional<ThreadBox> box = box_of(graph, launch);
    if (!box) return;
    const BrickCost cost(graph, std::get<Launch>(launch.work), *box);
    const size_t digits = box->footprint.domain->digits.size();
    constexpr std::array<Wide, 3> widths{64, 32, 8};
    constexpr std::array<Wide, 4> sizes{usual_threads, 128, 64, 32};
    Proposal best = quickest(cost, digits, widths, sizes, [](const Order&) { return PerDigit{1, 1, 1}; });
    // The user's own shape may have been chosen for a locality that the estimate doesn't see.
    const double own = cost.time(as_written(graph, launch, *box, cost.extents()));
    if (std::isinf(best.time) ||
        (!coarsened && (best.time > 0.7 * own || own - best.time < graph.settings.gpu.latency.node / 4)))
        return;

    Node result = in_box(graph, launch, *box);
    // Blocks start only so fast, and several rows keep more loads in flight.
    const Wide rows = std::min<Wide>(4, fewest_elements(graph, *box) / enough_threads(graph) / 2);
    if (digits > 1 && rows > 1 && !box->footprint.has_long_loops() && cost.extents()[best.order[1]] >= 8 * rows &&
        rows * summary_of(graph, launch).instructions <= most_instructions / 8 &&
        holds_all_effects(graph, std::get<Sequence>(result.work)))
        best.layout.brick[best.order[1]] = rows;
    if (coarsened && volume(best.layout.brick) == 1) return;
    lay_out(graph, result, {}, best);
    result.obstacle = node.obstacle;
    node = std::move(result);
    ++graph.statistics["launches given another shape"];
}

/// A loop's instructions, with the loops inside it unrolled; or nothing if one of them is too long for that.
std::optional<Wide> unrolled_size(const kernels::Summary& summary, const Footprint& footprint, size_t loop) {
    Wide size = summary.loops[loop].instructions;
    std::map<int64_t, Wide> copies{{summary.loops[loop].number, 1}};
    for (size_t i = loop + 1; i < summary.loops.size() && summary.loops[i].depth > 1; ++i) {
        if (footprint.trips[i] > Footprint::short_loop) return std::nullopt;
        const Wide outside = copies[summary.loops[i].parent];
        copies[summary.loops[i].number] = outside * footprint.trips[i];
        size += outside * std::max<Wide>(0, footprint.trips[i] - 1) * summary.loops[i].instructions;
    }
    return size;
}

struct SharedLoop {
    ThreadBox box;
    size_t loop = 0;
    Wide instructions = 0;
};

/// The launch's only long loop, if its threads can run that in lockstep.
std::optional<SharedLoop> find_shared_loop(Graph& graph, const Node& node) {
    const kernels::Summary& summary = summary_of(graph, node);
    const std::vector<Wide>& trips = footprint_of(node).trips;
    const auto is_long = [](Wide most) { return most > Footprint::short_loop; };
    const size_t loop = std::ranges::find_if(trips, is_long) - trips.begin();
    if (std::ranges::count_if(trips, is_long) != 1 || trips[loop] < least_shared_trips ||
        !summary.loops[loop].can_run_in_lockstep)
        return std::nullopt;
    const std::optional<Wide> size = unrolled_size(summary, footprint_of(node), loop);
    std::optional<ThreadBox> box = size ? box_of(graph, node) : std::nullopt;
    if (!box || !box->is_always_entered[loop] || box->footprint.domain->digits.size() < 2) return std::nullopt;
    return SharedLoop{std::move(*box), loop, *size};
}

/// As many as leave enough threads, and fit in registers and in NVRTC's patience.
Wide most_brick_elements(const Graph& graph, const Sequence& sequence, const SharedLoop& shared, Wide usual_elements) {
    constexpr Wide registers_to_spend = 96, registers_for_addresses = 22;
    Wide instructions = shared.instructions, registers = 0;
    for (const Node& step : sequence.steps.nodes) {
        instructions += summary_of(graph, step).instructions;
        registers = std::max<Wide>(registers, registers_needed(graph, step));
    }
    const Wide each = std::max<Wide>(2, (registers - registers_for_addresses) / 3) + bytes_in_flight(sequence) / 8;
    const Wide wanted = chosen(graph, "brick_elements");
    const Wide affordable = std::min(most_instructions / instructions, registers_to_spend / each);
    if (wanted != 0) return std::min(wanted, 2 * affordable);
    return std::min({usual_elements, affordable, 4 * fewest_elements(graph, shared.box) / enough_threads(graph) + 1});
}

/// Doubles the brick along the digit that then shares the most loads, while that gains enough.
PerDigit grow_brick(const BrickCost& cost, const kernels::Loop& loop, const Order& order, Wide most_elements) {
    constexpr Wide longest = 8;
    PerDigit brick{1, 1, 1};
    while (2 * volume(brick) <= most_elements) {
        PerDigit best = brick;
        double fewest = 0.9 * cost.loads_in(loop, brick);
        // Rows first: longer pieces of a row spread a warp's accesses.
        for (const uint32_t digit : {order[1], order[2], order[0]}) {
            PerDigit next = brick;
            next[digit] *= 2;
            if (next[digit] > longest || 4 * next[digit] > cost.extents()[digit] || cost.loads_in(loop, next) >= fewest)
                continue;
            best = next;
            fewest = cost.loads_in(loop, next);
        }
        if (std::exchange(brick, best) == best) break;
    }
    return brick;
}

/// A sequence keeps its steps' own numbering, so that must be their boxes' too, with no element idle.
bool fills_box(const Node& step, const Sequence& sequence, const ThreadBox* box) {
    const Domain& own = *domain_of(step);
    const auto is_same_index = [](const Domain::Digit& a, const Domain::Digit& b) {
        return a.kind == b.kind && a.axis == b.axis && b.first == 0;
    };
    return own.count == sequence.elements.count && std::ranges::none_of(own.digits, &Domain::Digit::has_gaps) &&
           (!box || (has_same_digits(own, *box->footprint.domain) &&
                     std::ranges::equal(own.digits, box->footprint.domain->digits, is_same_index)));
}

/// NVRTC takes a second over a kernel with bricks of 16 elements, a third of that for 8, and five seconds for 32. So
/// the more different launches a graph has, the smaller are their bricks.
Wide affordable_elements(const Graph& graph) {
    std::set<std::pair<KernelId, std::vector<Expr>>> different;
    for_each_node(graph.body, [&](const Node& node) {
        if (!may_run_in_lockstep(graph, node)) return;
        std::vector<Expr> integers;
        for_each_operand(node, [&](Expr operand) {
            if (graph.exprs.as_integer(operand)) integers.push_back(operand);
        });
        different.emplace(std::get<Launch>(node.work).kernel, std::move(integers));
    });
    return different.size() <= 4 ? 16 : different.size() <= 12 ? 8 : 4;
}

void try_lockstep(Graph& graph, Node& node, Wide usual_elements) {
    const Sequence* fused = thread_sequence(node);
    if (fused ? fused->elements.most_blocks != 0 : !domain_of(node)) return;
    const std::span<const Node> steps = fused ? std::span(fused->steps.nodes) : std::span(&node, 1);
    Bricks bricks;
    std::optional<SharedLoop> first;
    Wide instructions = 0;
    for (const Node& step : steps) {
        std::optional<SharedLoop> shared = find_shared_loop(graph, step);
        if ((!shared && footprint_of(step).has_long_loops()) ||
            (fused && !fills_box(step, *fused, shared ? &shared->box : nullptr)) ||
            (shared && first && !has_same_digits(*domain_of(step), *first->box.footprint.domain)))
            return;
        bricks.lockstep_loops.push_back(shared ? std::optional(shared->loop) : std::nullopt);
        if (shared) instructions += shared->instructions;
        if (!shared || first) continue;
        bricks.leader = bricks.lockstep_loops.size() - 1;
        first = std::move(shared);
    }
    if (!first) return;
    first->instructions = instructions;
    const Node& leader = steps[bricks.leader];
    Node result = fused ? node : in_box(graph, node, first->box);
    const auto& sequence = std::get<Sequence>(result.work);
    if (!holds_all_effects(graph, sequence)) return;

    const BrickCost cost(graph, std::get<Launch>(leader.work), first->box);
    const kernels::Loop& loop = summary_of(graph, leader).loops[first->loop];
    const Wide most_elements = most_brick_elements(graph, sequence, *first, usual_elements);
    const size_t digits = first->box.footprint.domain->digits.size();
    std::vector<Wide> widths{16, 8, 32}, sizes{chosen(graph, "brick_threads"), 64};
    if (const Wide width = chosen(graph, "brick_warp_width"); width != 0) widths = {width};
    const Proposal best = quickest(cost, digits, widths, sizes,
                                   [&](const Order& order) { return grow_brick(cost, loop, order, most_elements); });
    const Proposal apart = quickest(cost, digits, widths, sizes, [](const Order&) { return PerDigit{1, 1, 1}; });
    if (volume(best.layout.brick) == 1 || best.time > 0.8 * apart.time) return;

    const Wide trip = instructions * volume(best.layout.brick);
    bricks.unrolling = std::bit_floor(
        static_cast<uint32_t>(std::clamp<Wide>(most_instructions / trip, 1, chosen(graph, "lockstep_unrolling"))));
    constexpr uint32_t ample_registers = 128;
    bricks.blocks_to_hold =
        std::clamp<Wide>(occupancy(graph, ample_registers) / std::max<Wide>(32, volume(best.layout.block)), 1, 16);
    lay_out(graph, result, std::move(bricks), best);
    node = std::move(result);
    ++graph.statistics["kernels run in lockstep"];
}

}  // namespace

bool may_run_in_lockstep(const Graph& graph, const Node& node) {
    const Domain* domain = domain_of(node);
    return domain && domain->digits.size() > 1 && footprint_of(node).has_long_loops() &&
           std::ranges::any_of(summary_of(graph, node).loops, &kernels::Loop::can_run_in_lockstep);
}

void plan_lockstep(Graph& graph) {
    const Wide usual_elements = affordable_elements(graph);
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) try_lockstep(graph, node, usual_elements);
    });
}

void reshape_launches(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            // No shape can save a tiny launch anything.
            if (thread_sequence(node) ? updates_in_memory(graph, *thread_sequence(node))
                                      : domain_of(node) && (footprint_of(node).has_long_loops() ||
                                                            threads_started(graph, node) >= enough_threads(graph) / 16))
                reshape(graph, node);
        }
    });
}

}  // namespace cgc::plan
