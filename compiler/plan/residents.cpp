// Resident sequences.
#include <bit>

#include "compiler/choices.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// A shorter run is written out, with its arguments as constants.
constexpr size_t fewest_trips = 16;
/// Loops with as many trips have the same text, and so are one kernel.
constexpr size_t most_trips = 128;

/// What some steps need of the kernel that holds them.
struct Needs {
    bool is_possible = true;
    uint32_t threads = 0;  ///< In a block, if a step has its own blocks.
    Wide parallelism = 1;
    uint32_t registers = 0;
    Size size;

    /// More in a block would spill.
    uint32_t largest_block(const Graph& graph) const {
        return std::bit_floor<uint32_t>(std::min<int64_t>(1024, occupancy(graph, registers)));
    }

    /// Whether all the steps so far still fit.
    bool add(Graph& graph, const Node& node, Form form) {
        if (const auto* conditional = std::get_if<Conditional>(&node.work)) {
            for (const Body& body : conditional->bodies) {
                if (!std::ranges::all_of(body.nodes, [&](const Node& inner) { return add(graph, inner, form); }))
                    return false;
            }
            return is_possible;
        }
        if (!can_be_resident(graph, node)) return is_possible = false;
        if (has_own_blocks(node) && !domain_of(node)) {
            const uint32_t own = shape_of(graph, node).threads();
            is_possible &= threads == 0 || threads == own;
            threads = own;
        }
        parallelism = std::max(parallelism, plan::parallelism(graph, node));
        registers = std::max(registers, registers_needed(graph, node));
        size.add(graph, node);
        return is_possible &= (size.launches() <= 1 || threads <= largest_block(graph)) && !size.check(form);
    }

    Sequence on(Graph& graph, Scope scope, Wide blocks, uint32_t least_threads = 32) const {
        const auto wanted = static_cast<uint32_t>(std::min<Wide>(ceil_div(parallelism, blocks), largest_block(graph)));
        const Expr one = graph.exprs.integer(1);
        return {.scope = scope,
                .is_resident = true,
                .shape = {{graph.exprs.integer(static_cast<int64_t>(blocks)), one, one},
                          {threads != 0 ? threads : std::max(least_threads, std::bit_ceil(wanted)), 1, 1}}};
    }
};

/// One block, one cluster, and grids of three sizes.
std::vector<Sequence> propose(Graph& graph, const Needs& needs) {
    const format::GpuDescription& gpu = graph.settings.gpu;
    std::vector<Sequence> proposals{needs.on(graph, Scope::block, 1)};
    if (gpu.cluster_blocks > 1) proposals.push_back(needs.on(graph, Scope::cluster, gpu.cluster_blocks));
    Sequence grid = needs.on(graph, Scope::grid, gpu.multiprocessors, usual_threads);
    const int64_t most_each = occupancy(graph, needs.registers) / grid.shape.threads();
    for (const int64_t each : {int64_t{1}, most_each / 2, most_each}) {
        const Wide blocks = std::min<Wide>(ceil_div(needs.parallelism, grid.shape.threads()),
                                           gpu.multiprocessors * std::max<int64_t>(1, each));
        grid.shape.grid[0] = graph.exprs.integer(static_cast<int64_t>(std::max<Wide>(2, blocks)));
        proposals.push_back(grid);
    }
    return proposals;
}

/// Null if the steps are quicker as nodes of their own.
const Sequence* cheapest(Graph& graph, std::span<const Node> steps, std::span<const Sequence> proposals,
                         double allowance = 1) {
    const Sequence* best = nullptr;
    double best_time = 0;
    for (const Node& step : steps) best_time += allowance * time_as_node(graph, step);
    for (const Sequence& proposal : proposals) {
        double time = graph.settings.gpu.latency.node;
        for (const Node& step : steps) time += time_as_step(graph, step, proposal);
        if (time >= best_time) continue;
        best = &proposal;
        best_time = time;
    }
    return best;
}

/// The same, but for a schedule's scope, unless that is so slow that timing it would take the tuner's budget.
const Sequence* pick(Graph& graph, std::span<const Node> steps, std::span<const Sequence> proposals) {
    constexpr double allowance = 4;
    constexpr std::array scopes{Scope::thread, Scope::block, Scope::cluster, Scope::grid};  // None is of a thread.
    const auto wanted = std::ranges::equal_range(proposals, scopes[chosen(graph, "resident")], {}, &Sequence::scope);
    const Sequence* forced = cheapest(graph, steps, wanted, allowance);
    return forced ? forced : cheapest(graph, steps, proposals);
}

Node build(Graph& graph, Sequence resident, std::span<Node> steps, Form form) {
    const Origin origin = steps.back().origin;
    const uint64_t blocks = *graph.exprs.as_integer(resident.shape.grid[0]);
    resident.steps.nodes.assign(std::move_iterator(steps.begin()), std::move_iterator(steps.end()));
    for_each_body(resident.steps, [&](Body& body) {
        for (Node& step : body.nodes) {
            const bool has_no_storage = form == Form::tabled && domain_of(step);  // Each would need a table.
            run_by_element(graph, step);
            if (has_no_storage) thread_sequence(step)->storage.clear();
            if (std::holds_alternative<Conditional>(step.work)) refresh_conditional(graph, step);
            Sequence* sequence = thread_sequence(step);
            if (!sequence || !has_reductions(step)) continue;
            // Its blocks now meet at a barrier.
            step.effects.clear();
            sequence->partials = sequence->arrivals = std::nullopt;
            const uint64_t bytes = 8 * blocks * sequence->steps.nodes.size();
            if (blocks > 1) sequence->partials = add_scratch(graph, step, {.name = "partial results", .bytes = bytes});
            add_inner_effects(step);
        }
    });
    if (form == Form::tabled) {
        Node loop = node_for(Loop{std::exchange(resident.steps.nodes, {})});
        resident.steps.nodes.push_back(std::move(loop));
    }
    Node node = node_for(std::move(resident));
    node.origin = origin;
    if (Sequence* sequence = resident_sequence(node); sequence->scope == Scope::grid)
        sequence->arrivals = add_scratch(graph, node, {.name = "grid barrier", .kind = BufferKind::state, .bytes = 4});
    return node;
}

/// Replaces a conditional, and the scalar work before it that decides it, if that is possible and quicker.
bool make_resident(Graph& graph, std::vector<Node>& nodes) {
    if (nodes.size() < 2) return false;
    const std::span steps = std::span(nodes).last(2);
    const auto* assign = std::get_if<Assign>(&steps[0].work);
    Needs needs;
    if (!assign || assign->decisions.size() != 1 ||
        assign->decisions[0].condition != std::get<Conditional>(steps[1].work).condition ||
        !needs.add(graph, steps[0], Form::straight) || !needs.add(graph, steps[1], Form::straight))
        return false;
    const std::vector<Sequence> proposals = propose(graph, needs);
    const Sequence* best = pick(graph, steps, proposals);
    if (!best) return false;
    ++graph.statistics[best->scope == Scope::block     ? "control flow in one block"
                       : best->scope == Scope::cluster ? "control flow in one cluster"
                                                       : "control flow in one grid"];
    steps[0] = build(graph, *best, steps, Form::straight);
    nodes.pop_back();
    return true;
}

/// Outer loops first, since they save the most.
void plan_conditionals(Graph& graph, Body& body) {
    for (Node& node : std::exchange(body.nodes, {})) {
        auto* conditional = std::get_if<Conditional>(&body.nodes.emplace_back(std::move(node)).work);
        if (!conditional || make_resident(graph, body.nodes)) continue;
        for (Body& inner : conditional->bodies) plan_conditionals(graph, inner);
    }
}

bool is_tiny(Graph& graph, const Node& node) {
    Needs needs;
    if (std::holds_alternative<Conditional>(node.work) || !needs.add(graph, node, Form::straight)) return false;
    needs.parallelism = needs.largest_block(graph);
    return time_as_step(graph, node, needs.on(graph, Scope::block, 1)) < time_as_node(graph, node);
}

/// How many of the first nodes one block can hold in a form, and what they need.
std::pair<size_t, Needs> longest_chain(Graph& graph, std::span<const Node> nodes, Form form) {
    Needs needs;
    size_t length = 0;
    for (Needs longer; length < std::min(nodes.size(), form == Form::tabled ? most_trips : SIZE_MAX); ++length) {
        // Scalar work and reductions pass on their results in registers, which a table can't name.
        const Node& node = nodes[length];
        const bool is_trip = (has_own_blocks(node) || thread_sequence(node)) && !has_reductions(node);
        if ((form == Form::tabled && !is_trip) || !longer.add(graph, node, form)) break;
        needs = longer;
    }
    return {length, needs};
}

/// Moves a run of tiny nodes to `result`, in as few kernels as pays.
void plan_run(Graph& graph, std::span<Node> run, std::vector<Node>& result) {
    while (!run.empty()) {
        auto [length, needs] = longest_chain(graph, run, Form::tabled);
        const Form form =
            length >= fewest_trips && needs.size.variation() != Variation::none ? Form::tabled : Form::straight;
        if (form == Form::straight) std::tie(length, needs) = longest_chain(graph, run, form);
        const std::span steps = run.first(std::max<size_t>(length, 1));
        run = run.subspan(steps.size());
        const Sequence block = needs.on(graph, Scope::block, 1);
        if (length < 2 || !cheapest(graph, steps, {&block, 1})) {
            std::ranges::move(steps, std::back_inserter(result));
            continue;
        }
        ++graph.statistics[form == Form::tabled ? "loops rolled up in one block" : "chains in one block"];
        result.push_back(build(graph, block, steps, form));
    }
}

}  // namespace

std::optional<double> time_if_resident(Graph& graph, std::span<const Node> steps) {
    Needs needs;
    if (!std::ranges::all_of(steps, [&](const Node& step) { return needs.add(graph, step, Form::straight); }))
        return std::nullopt;
    const std::vector<Sequence> proposals = propose(graph, needs);
    const Sequence* best = cheapest(graph, steps, proposals);
    return best ? std::optional(time_as_step(graph, steps.back(), *best)) : std::nullopt;
}

std::optional<Node> in_one_block(Graph& graph, const Node& node, uint32_t most_threads) {
    if (const Sequence* resident = resident_sequence(node)) {
        const auto is_straight = [](const Node& step) {
            return !std::holds_alternative<Conditional>(step.work) && !std::holds_alternative<Loop>(step.work);
        };
        const bool fits = resident->scope == Scope::block && resident->shape.threads() <= most_threads;
        return fits && std::ranges::all_of(resident->steps.nodes, is_straight) ? std::optional(node) : std::nullopt;
    }
    Needs needs;
    if (std::holds_alternative<Conditional>(node.work) || !needs.add(graph, node, Form::straight)) return std::nullopt;
    needs.parallelism = std::min<Wide>(needs.parallelism, std::bit_floor(most_threads));
    const Sequence block = needs.on(graph, Scope::block, 1);
    if (block.shape.threads() > most_threads || time_as_step(graph, node, block) >= time_as_node(graph, node))
        return std::nullopt;
    Node step = node;
    return build(graph, block, {&step, 1}, Form::straight);
}

void plan_control_flow(Graph& graph) {
    plan_conditionals(graph, graph.body);
    refresh_conditionals(graph);
}

void plan_chains(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) {
        std::vector<Node> nodes = std::exchange(body.nodes, {});
        for (auto first = nodes.begin(); first != nodes.end();) {
            const auto end =
                std::find_if_not(first, nodes.end(), [&](const Node& node) { return is_tiny(graph, node); });
            plan_run(graph, {first, end}, body.nodes);
            first = end;
            if (first != nodes.end()) body.nodes.push_back(std::move(*first++));
        }
    });
    refresh_conditionals(graph);
}

}  // namespace cgc::plan
