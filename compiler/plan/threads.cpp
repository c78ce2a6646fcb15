// Thread sequences, and how they deal out their elements.
#include <bit>

#include "compiler/choices.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"
#include "compiler/plan/storage.hpp"
#include "compiler/plan/versions.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// NVRTC's time grows faster than the code, so a long kernel isn't written out for several elements.
bool is_short(const Graph& graph, const Node& launch) {
    return graph.kernels[std::get<Launch>(launch.work).kernel].summary->instructions <= 2000;
}

Verdict check_groups(const Graph& graph, const std::vector<Node>& nodes, const Members& a, const Members& b,
                     bool without_gaps) {
    return check_pairs(a, b, [&](uint32_t earlier, uint32_t later) {
        return check_order(graph, Scope::thread, {&nodes[earlier], {}, without_gaps},
                           {&nodes[later], {}, without_gaps});
    });
}

bool has_gaps(const std::vector<Node>& nodes, const Members& members) {
    return std::ranges::any_of(members,
                               [&](uint32_t node) { return footprint_of(nodes[node]).without_gaps != nullptr; });
}

/// Whether a launch's rows may be far shorter than their pitch, as where only their length is known at launch.
bool may_be_mostly_gaps(const Graph& graph, const Node& launch) {
    return std::ranges::any_of(domain_of(launch)->digits, [&](const Domain::Digit& digit) {
        return digit.radix &&
               graph.exprs.find(*digit.radix, Op::parameter) != graph.exprs.find(digit.extent, Op::parameter) &&
               2 * graph.exprs.range(digit.extent).low < graph.exprs.range(*digit.radix).high;
    });
}

Verdict judge(const Graph& graph, const std::vector<Node>& nodes, const Members& a, const Members& b) {
    const Members both = merged(a, b);
    if (!has_gaps(nodes, both)) {
        if (Verdict verdict = check_groups(graph, nodes, a, b, false)) return verdict;
    } else if (Verdict verdict = check_groups(graph, nodes, both, both, false)) {
        if (check_groups(graph, nodes, both, both, true)) return verdict;
    }
    const Verdict uneven = check_pairs(a, b, [&](uint32_t earlier, uint32_t later) -> Verdict {
        // Bricks need every element to have every step, and gain far more.
        const bool loses_bricks =
            domain_of(nodes[earlier])->count != domain_of(nodes[later])->count &&
            (may_run_in_lockstep(graph, nodes[earlier]) || may_run_in_lockstep(graph, nodes[later]));
        if (!loses_bricks && time_for_uneven_counts(graph, nodes[earlier], nodes[later]) <
                                 time_apart(graph, nodes[earlier], nodes[later]))
            return std::nullopt;
        return Obstacle{Obstacle::Kind::size, "'" + nodes[earlier].origin.name + "' has a different number of elements",
                        "launch both over the same elements"};
    });
    return uneven ? uneven : size_of(graph, nodes, both).check(Form::unrolled);
}

/// At least a byte an element, or it is a table or a scalar that stays in the cache.
bool share_input(const Graph& graph, const Node& a, const Node& b) {
    // Few threads with long loops wait for memory, and side by side they do so at the same time.
    return domain_of(b) && !needs_spreading(graph, b) &&
           std::ranges::any_of(bytes_in_common(graph, a, b), [&](const auto& common) {
               return common.second >= graph.exprs.range(domain_of(b)->count).high;
           });
}

Node build(Graph& graph, std::vector<Node>& nodes, const Members& members) {
    const bool wants_no_gaps =
        std::ranges::any_of(members, [&](uint32_t node) { return may_be_mostly_gaps(graph, nodes[node]); });
    const bool closes_gaps =
        has_gaps(nodes, members) && (wants_no_gaps ? !check_groups(graph, nodes, members, members, true)
                                                   : check_groups(graph, nodes, members, members, false).has_value());
    Sequence sequence{.steps = {.nodes = take(nodes, members)},
                      .shape = {.block = {usual_threads, 1, 1}},
                      .elements = {.count = graph.exprs.integer(0)}};
    for (Node& step : sequence.steps.nodes) {
        std::shared_ptr<const Footprint>& footprint = std::get<Launch>(step.work).footprint;
        if (closes_gaps && footprint->without_gaps) footprint = std::shared_ptr(footprint->without_gaps);
        sequence.elements.count = graph.exprs.binary(Op::max, sequence.elements.count, footprint->domain->count);
    }
    if (members.size() > 1) graph.statistics["launches fused by element"] += members.size();
    if (closes_gaps) ++graph.statistics["sequences numbered without gaps"];
    return node_for(std::move(sequence));
}

void gather_sequences(Graph& graph, Body& body) {
    std::vector<Node>& nodes = body.nodes;
    const bool optimises = graph.settings.level >= 2;
    const bool fuses = optimises && chosen(graph, "fuse_elements");
    const Proposals proposals{[&](uint32_t node) { return fuses && std::holds_alternative<Launch>(nodes[node].work); },
                              [&](const Members& a, const Members& b) { return judge(graph, nodes, a, b); },
                              [&](const Members& group, uint32_t node) {
                                  return std::ranges::any_of(group, [&](uint32_t member) {
                                      return share_input(graph, nodes[member], nodes[node]);
                                  });
                              }};
    std::vector<Node> result;
    for (const Members& members : gather(graph, nodes, proposals)) {
        Node& first = nodes[members.front()];
        // A reduction always runs element by element.
        const bool is_sequence = domain_of(first) && (optimises || has_reductions(first));
        result.push_back(is_sequence ? build(graph, nodes, members) : std::move(first));
    }
    nodes = std::move(result);
}

uint32_t widest_useful(const Graph& graph, const Sequence& sequence) {
    uint32_t word = 0;
    for (const Storage& storage : sequence.storage) {
        if (!storage.is_private()) word = std::max(word, 1U << std::countr_zero(storage.bytes | 16));
    }
    // Neighbouring threads' other accesses would no longer be neighbours.
    return word == 0 || !loose_streams(graph, sequence).empty() ? 1 : 16 / word;
}

/// A count that only the device knows is still no more than the arrays hold.
Wide most_elements(const Graph& graph, const Sequence& sequence) {
    Wide most = 0;
    for (const Node& step : sequence.steps.nodes) {
        Wide own = graph.exprs.range(domain_of(step)->count).high;
        for (const Touch& touch : footprint_of(step).touches) {
            if (touch.is_universal && touch.per_element->stride > 0)
                own = std::min(own, graph.buffers[*touch.buffer].bytes / touch.per_element->stride);
        }
        most = std::max(most, own);
    }
    return most;
}

/// Smaller blocks spread a small kernel over more multiprocessors.
void spread(const Graph& graph, Shape& shape, Wide threads, uint32_t least = 64) {
    while (shape.block[0] > least && threads < graph.settings.gpu.multiprocessors * shape.block[0]) shape.block[0] /= 2;
}

void choose_shape(Graph& graph, Node& node, BodyId body) {
    auto& sequence = std::get<Sequence>(node.work);
    Elements& elements = sequence.elements;
    const auto is_short_step = [&](const Node& step) { return is_short(graph, step); };
    const bool spreads = needs_spreading(graph, node);
    elements.width =
        !spreads && std::ranges::all_of(sequence.steps.nodes, is_short_step) ? widest_useful(graph, sequence) : 1;
    const bool reduces = has_reductions(node);
    if (!reduces && sequence.steps.nodes.size() == 1 && elements.width == 1 &&
        std::ranges::none_of(sequence.storage, &Storage::is_private)) {
        // The user's own shape may have been chosen for its locality.
        Node launch = std::move(sequence.steps.nodes.front());
        launch.obstacle = node.obstacle;
        node = std::move(launch);
        return;
    }
    if (!reduces && graph.exprs.known(elements.count) != Known::device) return;

    const Wide threads = ceil_div(most_elements(graph, sequence), elements.width);
    if (spreads) {
        spread(graph, sequence.shape, threads);
    } else if (reduces && threads <= 2048) {
        // One block needs no second stage.
        sequence.shape.block[0] = threads > usual_threads ? 1024 : usual_threads;
        elements.rounds = 2;
    }
    const int64_t block = sequence.shape.threads();
    elements.most_blocks = static_cast<int64_t>(
        std::max<Wide>(1, std::min<Wide>(ceil_div(threads, block * elements.rounds), full_wave(graph) / block)));
    const auto blocks = static_cast<uint64_t>(threads_started(graph, node) / block);
    if (!reduces || blocks == 1) return;
    const uint64_t results = blocks * std::ranges::count_if(sequence.steps.nodes, has_reductions);
    sequence.partials = add_scratch(graph, node, {.name = "partial results", .bytes = 8 * results, .home = body});
    sequence.arrivals = add_scratch(graph, node, {.name = "finished blocks", .kind = BufferKind::state, .bytes = 4});
}

bool is_light(const Graph& graph, const Node& launch) {
    const auto has_idle_elements = [&](const Domain::Digit& digit) {
        const Wide working = graph.exprs.range(digit.extent).high - digit.first;
        return 4 * graph.exprs.range(digit.radix.value_or(digit.extent)).high > 5 * working;
    };
    // The texture unit is quickest when a warp's fetches are close together, as the kernel's own shape has them.
    const auto fetches = [](const Touch& touch) { return touch.access->resource != kernels::Resource::none; };
    return is_short(graph, launch) && !footprint_of(launch).has_long_loops() &&
           std::ranges::none_of(footprint_of(launch).touches, fetches) &&
           std::ranges::none_of(domain_of(launch)->digits, has_idle_elements);
}

/// Whether neighbouring elements use different cache lines, as in a transpose.
bool scatters(const Touch& touch) { return touch.step > 64 || touch.step < -64; }

/// The length of the rows of the first step that has many long ones, else 0.
int64_t row_length(const Graph& graph, const Sequence& sequence) {
    for (const Node& step : sequence.steps.nodes) {
        const std::vector<Domain::Digit>& digits = domain_of(step)->digits;
        const int64_t row = digits.size() > 1 ? graph.exprs.as_integer(*digits[0].radix).value_or(0) : 0;
        if (row >= 32 && row < (1 << 24) && graph.exprs.range(digits[1].extent).high >= 32) return row;
    }
    return 0;
}

void give_more_elements(const Graph& graph, Node& node, Wide most_each) {
    auto& sequence = std::get<Sequence>(node.work);
    Elements& elements = sequence.elements;
    const std::vector<const Touch*> streams = loose_streams(graph, sequence);
    elements.rounds = elements.width == 1 ? 4 : bytes_in_flight(sequence) * elements.width <= 32 ? 2 : 1;
    if (const int64_t row = row_length(graph, sequence); row != 0 && !streams.empty()) {
        // A thread's elements are then neighbours, and share loads and index arithmetic.
        elements.pitch = row;
        uint32_t widest = 1;
        for (const Touch* touch : streams) widest = std::max(widest, touch->access->writes ? 4 : touch->access->size);
        elements.width = std::bit_floor(std::max<uint32_t>(1, 4 / widest));
        while (row % elements.width != 0) elements.width /= 2;
        if (std::ranges::any_of(streams, [](const Touch* touch) { return scatters(*touch); })) elements.rounds = 8;
    }
    while (elements.width > most_each) elements.width /= 2;
    // So few blocks start in no time, and more threads hide each other's latency better.
    if (graph.exprs.range(elements.count).high < 2 * full_wave(graph)) elements.rounds = 1;
    const auto is_half_empty = [&] {
        return 2 * occupancy(graph, registers_needed(graph, node)) < graph.settings.gpu.threads_per_multiprocessor;
    };
    while (elements.rounds > 1 && (elements.width * elements.rounds > most_each || is_half_empty()))
        elements.rounds /= 2;
    if (elements.rounds == 1 && elements.width == 1) elements.pitch = 0;
}

}  // namespace

void plan_threads(Graph& graph) {
    Versions versions(graph, Versions::Aim::registers);
    for_each_body(graph.body, [&](Body& body) { gather_sequences(graph, body); });
    if (graph.settings.level >= 2) keep_in_registers(graph);
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            if (thread_sequence(node)) choose_shape(graph, node, body.id);
        }
    });
    versions.rejoin();
}

void coarsen(Graph& graph) {
    const auto most_each = [&](const Node& node) {
        return std::max<Wide>(1, graph.exprs.range(element_count(node)).high / enough_threads(graph));
    };
    const auto is_light_step = [&](const Node& step) { return is_light(graph, step); };
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            // A launch with its own tiles of threads may need them for its locality.
            const Domain* domain = domain_of(node);
            if (domain && graph.exprs.known(domain->count) != Known::device && most_each(node) >= 8 &&
                is_light(graph, node) &&
                (domain->digits.size() == 1 || std::ranges::none_of(footprint_of(node).touches, scatters)))
                run_by_element(graph, node);
            Sequence* sequence = thread_sequence(node);
            if (!sequence || sequence->elements.most_blocks != 0) continue;
            if (std::ranges::all_of(sequence->steps.nodes, is_light_step))
                give_more_elements(graph, node, most_each(node));
            spread(graph, sequence->shape, threads_started(graph, node), needs_spreading(graph, node) ? 32 : 64);
            if (sequence->elements.rounds > 1) ++graph.statistics["kernels given more work per thread"];
            if (sequence->elements.pitch != 0) ++graph.statistics["kernels run in strips"];
        }
    });
}

}  // namespace cgc::plan
