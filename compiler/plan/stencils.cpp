// Tilings: finds the runs of launches that are stencils, first those that repeat.
#include "compiler/analysis/stencil.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/tile_layout.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/search.hpp"
#include "compiler/plan/tile_shapes.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

constexpr size_t longest_trip = 32, longest_pipeline = 12;
/// An index that picks one of two or three levels makes each kernel's arguments repeat only after so many trips.
constexpr size_t most_levels = 3;
/// Each takes a millisecond or more, and a graph may have thousands of launches that are no stencil's.
constexpr size_t most_failures = 200;
/// After this many plans whose tiles spilled, there are none.
constexpr uint32_t most_spills = 2;

/// `trips` times the same `length` launches, from `first`.
struct Run {
    size_t first = 0;
    size_t length = 0;
    size_t trips = 1;

    size_t end() const { return first + length * trips; }
};

class StencilPlanner {
public:
    StencilPlanner(Graph& graph, Body& body, analysis::Traces& traces, size_t& failures)
        : graph_(graph), body_(body), nodes_(body.nodes), traces_(traces), failures_(failures) {}

    /// Whether it made any tiling.
    bool run() {
        if (graph_.tile_spills >= most_spills) return false;
        std::map<std::vector<uint32_t>, size_t> numbers;
        for (size_t node = 0; node < nodes_.size(); ++node) {
            const bool may_join =
                analysis::may_be_stencil_step(graph_, nodes_[node]) && can_be_wrapped(graph_, launch(node));
            kinds_.push_back(may_join ? numbers.try_emplace(kind_of(launch(node)), numbers.size() + 1).first->second
                                      : 0);
            for (const Effect& effect : nodes_[node].effects) {
                if (!effect.writes) last_reader_[effect.buffer] = node;
            }
        }
        for (size_t node = 0; node < nodes_.size();) node = plan_loop(node);
        for (size_t node = 0; node < nodes_.size();) node = plan_pipeline(node);
        if (replacements_.empty()) return false;

        std::vector<Node> result;
        for (size_t node = 0; node < nodes_.size();) {
            const auto replacement = replacements_.find(node);
            if (replacement == replacements_.end()) {
                result.push_back(std::move(nodes_[node++]));
                continue;
            }
            std::ranges::move(replacement->second.second, std::back_inserter(result));
            node = replacement->second.first;
        }
        nodes_ = std::move(result);
        return true;
    }

private:
    const Launch& launch(size_t node) const { return std::get<Launch>(nodes_[node].work); }

    /// Equal for launches that differ only in their numbers and in offsets into their buffers.
    std::vector<uint32_t> kind_of(const Launch& launch) const {
        std::vector<uint32_t> kind{launch.kernel, launch.block[0], launch.block[1], launch.block[2]};
        const Domain& domain = *launch.footprint->domain;
        for (const Expr blocks : domain.grid) kind.push_back(blocks.id);
        for (const Wide trips : launch.footprint->trips) kind.push_back(static_cast<uint32_t>(trips));
        for (const Domain::Digit& digit : domain.digits)
            kind.insert(kind.end(),
                        {static_cast<uint32_t>(digit.kind), static_cast<uint32_t>(digit.axis), digit.extent.id});
        for (const Argument& argument : launch.arguments) {
            for (const auto& [offset, value] : argument.fields) {
                const std::optional<BufferOffset> place = graph_.exprs.split(value);
                const bool may_hide_buffer =
                    !place && (graph_.exprs.has(value, Op::address) && format::size_of(graph_.exprs.type(value)) == 8);
                kind.insert(kind.end(), {offset, place ? place->buffer + 1 : 0, may_hide_buffer ? value.id : 0});
            }
        }
        for (const Touch& touch : launch.footprint->touches) {
            const auto& accesses = graph_.kernels[launch.kernel].summary->accesses;
            if (touch.access->writes)
                kind.insert(kind.end(), {static_cast<uint32_t>(touch.access - accesses.data()), *touch.buffer});
        }
        return kind;
    }

    /// Gives the node after those that it dealt with.
    size_t plan_loop(size_t first) {
        Run longest{first, 1, 1};
        for (size_t length = 1;
             length <= longest_trip && first + length < nodes_.size() && kinds_[first + length - 1] != 0; ++length) {
            size_t end = first + length;
            while (end < nodes_.size() && kinds_[end] == kinds_[end - length]) ++end;
            const Run run{first, length, (end - first) / length};
            if (run.trips > 1 && run.end() > longest.end() + length - 1) longest = run;
        }
        if (longest.trips == 1) return first + 1;
        for (size_t levels = 1; levels <= std::min(most_levels, longest.trips); ++levels) {
            const Run run{first, longest.length * levels, longest.trips / levels};
            if (run.length > longest_trip) break;
            if (const size_t end = try_run(run); end != first) return end;
        }
        // Its trips would each be tried again, to no end.
        if (longest.trips > most_levels) std::fill(kinds_.begin() + first, kinds_.begin() + longest.end(), 0);
        return longest.end();
    }

    size_t plan_pipeline(size_t first) {
        size_t length = 0;
        while (length < longest_pipeline && first + length < nodes_.size() && kinds_[first + length] != 0) ++length;
        for (; length > 1; --length) {
            if (const size_t end = try_run({first, length}); end != first) return end;
        }
        return first + 1;
    }

    /// The values of an argument's field on each trip.
    std::vector<Expr> values_of(const Run& run, size_t step, ArgumentField field) const {
        std::vector<Expr> values;
        for (size_t node = run.first + step; node < run.end(); node += run.length) {
            const auto& fields = launch(node).arguments[field.first].fields;
            values.push_back(std::ranges::find(fields, field.second, &Argument::Field::offset)->value);
        }
        return values;
    }

    analysis::StencilLaunch step_of(const Run& run, size_t position) const {
        analysis::StencilLaunch step{&launch(run.first + position)};
        for (uint32_t argument = 0; argument < step.launch->arguments.size(); ++argument) {
            for (const auto& [offset, value] : step.launch->arguments[argument].fields) {
                const std::vector<Expr> values = values_of(run, position, {argument, offset});
                if (std::ranges::count(values, value) != std::ssize(values))
                    step.varying.emplace_back(argument, offset);
            }
        }
        for (size_t node = run.first + position; node < run.end(); node += run.length) {
            if (step.footprints.empty() || step.footprints.back() != launch(node).footprint.get())
                step.footprints.push_back(launch(node).footprint.get());
        }
        return step;
    }

    /// Gives the node after those that it replaced.
    size_t try_run(const Run& run) {
        const auto unit_of = [&](size_t node) { return graph_.kernels[launch(node).kernel].unit; };
        std::vector<analysis::StencilLaunch> steps;
        for (size_t step = 0; step < run.length; ++step) {
            if (failures_ >= most_failures || unit_of(run.first + step) != unit_of(run.first)) return run.first;
            steps.push_back(step_of(run, step));
        }
        std::optional<Stencil> stencil = analysis::find_stencil(graph_, traces_, steps);
        std::optional<TileChoice> choice;
        // plan_halos fuses a pipeline in one dimension, whatever its sizes.
        if (stencil && (run.trips > 1 || stencil->rank > 1)) {
            note_later_reads(*stencil, run.end());
            choice = choose_tiles(graph_, *stencil, std::span(nodes_).subspan(run.first, run.length),
                                  static_cast<int64_t>(run.trips));
        }
        if (!choice) {
            ++failures_;
            return run.first;
        }
        const Run tiled{run.first, run.length, static_cast<size_t>(choice->trips)};
        note_later_reads(*stencil, tiled.end());
        replacements_[run.first] = {tiled.end(), build(tiled, std::make_shared<Stencil>(std::move(*stencil)), *choice)};
        std::fill(kinds_.begin() + run.first, kinds_.begin() + tiled.end(), 0);
        graph_.statistics["launches run in tiles of a stencil"] += tiled.end() - run.first;
        return tiled.end();
    }

    void note_later_reads(Stencil& stencil, size_t end) {
        for (Field& field : stencil.fields) {
            const Buffer& buffer = graph_.buffers[field.buffer];
            field.is_read_later = buffer.kind != BufferKind::temporary || buffer.escapes || buffer.home != body_.id ||
                                  last_reader_[field.buffer] >= end;
        }
    }

    std::vector<Node> build(const Run& run, const std::shared_ptr<const Stencil>& stencil, const TileChoice& choice) {
        std::map<BufferId, BufferId> copies;
        for (uint32_t field = 0; field < stencil->fields.size() && choice.kernels > 1; ++field) {
            const BufferId id = stencil->fields[field].buffer;
            if (!needs_second_copy(*stencil, choice.shape, field) || !copies.emplace(id, graph_.buffers.size()).second)
                continue;
            Buffer copy = graph_.buffers[id];
            copy.kind = BufferKind::temporary;
            copy.home = body_.id;
            copy.version_of = id;
            copy.escapes = false;
            graph_.buffers.push_back(std::move(copy));
        }
        std::vector<Node> kernels;
        for (int64_t kernel = 0; kernel < choice.kernels; ++kernel) {
            const size_t first_trip = kernel * choice.trips / choice.kernels;
            const size_t trips = (kernel + 1) * choice.trips / choice.kernels - first_trip;
            Tiling tiling{.stencil = stencil, .shape = choice.shape, .is_last = kernel + 1 == choice.kernels};
            for (uint32_t field = 0; field < stencil->fields.size(); ++field) {
                const BufferId own = stencil->fields[field].buffer;
                const BufferId other =
                    choice.kernels > 1 && needs_second_copy(*stencil, choice.shape, field) ? copies.at(own) : own;
                tiling.homes.push_back(kernel % 2 == 0 ? Tiling::Home{own, other} : Tiling::Home{other, own});
            }
            tiling.is_alone = choice.kernels == 1;
            kernels.push_back(node_of(std::move(tiling), {run.first + first_trip * run.length, run.length, trips}));
        }
        return kernels;
    }

    /// Each step has the effects of all its trips, but for those on the fields.
    Node node_of(Tiling tiling, const Run& run) {
        const Stencil& stencil = *tiling.stencil;
        tiling.trips = static_cast<int64_t>(run.trips);
        for (size_t step = 0; step < run.length; ++step) {
            Node& own = tiling.steps.emplace_back(nodes_[run.first + step]);
            std::get<Launch>(own.work).variation = Variation::none;
            for (size_t node = run.first + step; node < run.end(); node += run.length)
                add_new(own.effects, nodes_[node].effects);
            std::erase_if(own.effects, [&](const Effect& effect) {
                return std::ranges::count(stencil.fields, effect.buffer, &Field::buffer) != 0;
            });
            normalise(own.effects);
            auto& values = tiling.values.emplace_back();
            for (const ArgumentField& field : stencil.steps[step].varying)
                values.push_back(values_of(run, step, field));
        }
        std::vector<Effect> effects;
        for (uint32_t i = 0; i < stencil.fields.size(); ++i) {
            const Field& field = stencil.fields[i];
            const uint64_t begin = field.start, end = field.start + field.bytes;
            if (field.is_loaded()) effects.push_back({tiling.homes[i].source, begin, end, false});
            if (tiling.may_store(field)) effects.push_back({tiling.homes[i].destination, begin, end, true});
        }
        Node node = node_for(std::move(tiling));
        add_new(node.effects, effects);
        normalise(node.effects);
        return node;
    }

    Graph& graph_;
    const Body& body_;
    std::vector<Node>& nodes_;
    analysis::Traces& traces_;
    size_t& failures_;
    std::vector<size_t> kinds_;  ///< 0 for a node that can't be a step, or is one already.
    std::unordered_map<BufferId, size_t> last_reader_;
    /// By their first node: the node after them, and their kernels.
    std::map<size_t, std::pair<size_t, std::vector<Node>>> replacements_;
};

}  // namespace

bool tile_stencils(Graph& graph, Body& body) {
    analysis::Traces traces(graph);
    size_t failures = 0;
    return StencilPlanner(graph, body, traces, failures).run();
}

void plan_stencils(Graph& graph) {
    analysis::Traces traces(graph);
    size_t failures = 0;
    for_each_body(graph.body, [&](Body& body) { StencilPlanner(graph, body, traces, failures).run(); });
    refresh_conditionals(graph);
}

}  // namespace cgc::plan
