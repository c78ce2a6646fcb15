#include "compiler/analysis/stencil.hpp"

#include <bit>

#include "compiler/analysis/stencil_parts.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/plan.hpp"

namespace cgc::analysis {
namespace {

using namespace ir;

constexpr size_t most_fields = 40;
constexpr int64_t largest_cell = 64;
/// Generated code counts cells in ints, and goes a little beyond the last.
constexpr int64_t farthest_cell = 1 << 30;

bool has_fixed_size(const Graph& graph, const Buffer& buffer) {
    const auto is_fixed = [&](Expr extent) { return graph.exprs.as_integer(extent).has_value(); };
    if (buffer.kind == BufferKind::argument)
        return std::ranges::all_of(graph.parameters[buffer.index].extents, is_fixed);
    return buffer.kind == BufferKind::temporary || buffer.kind == BufferKind::state;
}

bool can_be_field(const Graph& graph, const Buffer& buffer) {
    return has_fixed_size(graph, buffer) && buffer.bytes != 0 && buffer.bytes <= UINT32_MAX &&
           (buffer.kind != BufferKind::argument || !graph.parameters[buffer.index].declaration.host);
}

/// Whether the kernel may store or compare a pointer into one of the buffers, which in a tile is a false one.
bool keeps_address(const Graph& graph, const Launch& launch, const std::set<BufferId>& buffers) {
    return std::ranges::any_of(graph.kernels[launch.kernel].summary->escapes, [&](const kernels::ArgumentBytes& bytes) {
        return std::ranges::any_of(launch.arguments[bytes.argument].fields, [&](const Argument::Field& field) {
            const auto is_among = [&](Expr address) { return buffers.contains(graph.exprs[address].index); };
            return field.offset < uint64_t{bytes.offset} + bytes.size &&
                   bytes.offset < field.offset + format::size_of(graph.exprs.type(field.value)) &&
                   std::ranges::any_of(graph.exprs.find(field.value, Op::address), is_among);
        });
    });
}

/// Whether an address is a multiple of `alignment` past its array's start, whatever goes into it.
bool is_aligned(const kernels::Summary& summary, kernels::TermId address, uint32_t alignment) {
    using kernels::TermOp;
    const kernels::Term& term = summary.terms[address];
    const auto operand = [&](int i) { return is_aligned(summary, term.operands[i], alignment); };
    if (alignment == 1 || term.op == TermOp::argument || term.op == TermOp::variable) return true;
    if (term.op == TermOp::constant) return term.value % alignment == 0;
    if (term.op == TermOp::multiply) return summary.terms[term.operands[1]].op == TermOp::constant && operand(1);
    return term.op == TermOp::add && operand(0) && operand(1);
}

/// NVRTC takes the byte to be 0 or 1, which one that nothing wrote needn't be.
bool loads_bool(const kernels::Summary& summary) {
    return std::ranges::any_of(summary.terms, [&](const kernels::Term& term) {
        return term.op == kernels::TermOp::truncate && term.bits == 1 &&
               summary.terms[term.operands[0]].op != kernels::TermOp::argument;
    });
}

class StencilFinder {
public:
    StencilFinder(Graph& graph, std::span<const StencilLaunch> steps, Grids grids)
        : graph_(graph), steps_(steps), grids_(std::move(grids)) {}

    std::optional<Stencil> run() {
        stencil_.rank = grids_.of_buffer.begin()->second.rank();
        std::vector<CellVisits> visits(steps_.size());
        for (size_t step = 0; step < steps_.size(); ++step) {
            if (!place_visits(step, visits[step])) return std::nullopt;
        }
        if (stencil_.fields.size() > most_fields) return std::nullopt;
        for (Field& field : stencil_.fields) {
            if (!is_within_buffer(field)) return std::nullopt;
            stencil_.cells = stencil_.cells.hull(field.touched);
        }
        for (size_t step = 0; step < steps_.size(); ++step) find_wraps(step, visits[step]);

        std::vector<bool> is_used(stencil_.fields.size());
        for (size_t step = 0; step < steps_.size(); ++step) {
            std::map<uint32_t, Box> overwritten;
            auto parts = find_parts(stencil_, summary(step), *grids_.traces[step], visits[step], overwritten);
            if (!parts) return std::nullopt;
            const bool picks_trip = std::ranges::count(grids_.traces[step]->coordinates,
                                                       steps_[step].launch->footprint->domain->digits.size(),
                                                       &ThreadCoordinate::digit) != 0;
            for (const Part& part : *parts) {
                if (races(part, overwritten) || (picks_trip && is_recurrence(part))) return std::nullopt;
                for (const Part::Read& read : part.reads) is_used[read.field] = true;
            }
            for (const auto& [field, cells] : overwritten) {
                if (is_used[field] || 2 * cells.volume() < stencil_.cells.volume()) continue;
                stencil_.fields[field].dead = cells;
                is_used[field] = true;
            }
            for (const Part& part : *parts) {
                for (const uint32_t field : part.written_fields)
                    stencil_.fields[field].written = stencil_.fields[field].written.hull(part.cells);
            }
            stencil_.steps.push_back(
                {std::move(*parts), steps_[step].varying, grids_.traces[step]->tables, picks_trip});
        }
        for (const auto& [buffer, by_step] : input_bytes_) {
            int64_t most = 0;
            for (const auto& [step, bytes] : by_step) {
                stencil_.steps[step].input_bytes += bytes;
                most = std::max(most, bytes);
            }
            stencil_.input_bytes += most;
        }
        return std::move(stencil_);
    }

private:
    const kernels::Summary& summary(size_t step) const { return *graph_.kernels[steps_[step].launch->kernel].summary; }

    /// Whether threads certainly overwrite what their neighbours read. The outcome is then the hardware's affair.
    static bool races(const Part& part, const std::map<uint32_t, Box>& overwritten) {
        return std::ranges::any_of(part.reads, [&](const Part::Read& read) {
            const auto cells = overwritten.find(read.field);
            Box sources = read.cells;
            for (int axis = 0; axis < axis_count; ++axis) {
                sources.low[axis] += read.offsets.low[axis];
                sources.high[axis] += read.offsets.high[axis];
            }
            return read.offsets != Box::at({}) && cells != overwritten.end() && cells->second.meets(sources);
        });
    }

    /// Whether a trip of a thread's loop may read what another wrote.
    static bool is_recurrence(const Part& part) {
        return std::ranges::any_of(part.reads, [&](const Part::Read& read) {
            return part.written_fields.contains(read.field) && read.offsets != Box::at({});
        });
    }

    bool is_within_buffer(const Field& field) const {
        int64_t end = field.start + field.cell_bytes();
        for (int axis = 0; axis < axis_count; ++axis) end += field.touched.high[axis] * field.strides[axis];
        return field.cell_bytes() <= largest_cell && std::ranges::max(field.touched.high) < farthest_cell &&
               std::cmp_less_equal(end, graph_.buffers[field.buffer].bytes);
    }

    uint32_t field_for(BufferId buffer, int64_t plane) {
        const auto [known, is_new] = fields_.try_emplace({buffer, plane}, stencil_.fields.size());
        if (!is_new) return known->second;
        const Grid& grid = grids_.of_buffer.at(buffer);
        const uint64_t start = plane * grid.plane_bytes;
        const uint64_t alignment = start_alignment(graph_, buffer);
        const uint32_t word =
            1U << std::countr_zero(alignment | start | grid.strides[0] | grid.strides[1] | grid.strides[2] | 16);
        stencil_.fields.push_back({buffer, static_cast<int64_t>(start), grid.plane_bytes, grid.strides, word});
        return known->second;
    }

    bool place_visits(size_t step, CellVisits& all) {
        for (const Piece& piece : grids_.traces[step]->pieces) {
            auto& of_piece = all.emplace_back();
            for (const Visit& visit : piece.visits) {
                const kernels::Access& access = summary(step).accesses[visit.access];
                if (visit.address.is_loaded && loads_bool(summary(step))) return false;
                std::vector<CellVisit>& cells = of_piece.emplace_back();
                const auto grid =
                    visit.address.buffer ? grids_.of_buffer.find(*visit.address.buffer) : grids_.of_buffer.end();
                if (grid == grids_.of_buffer.end()) {
                    if (!is_safe_input(step, piece, visit)) return false;
                    continue;
                }
                if (!access.site || !access.is_plain || access.provenance.may_be_private) return false;
                const kernels::Site& site = summary(step).sites[*access.site];
                for (const Placement& own : place(grid->second, visit.address, piece.threads)) {
                    const int64_t start = own.byte - access.offset_in_site, cell = grid->second.strides[0];
                    if (start < 0 || start + site.size > cell || (start | cell | 16) % site.alignment != 0)
                        return false;
                    const uint32_t field = cells.emplace_back(field_for(grid->first, own.plane), own).field;
                    stencil_.fields[field].touched =
                        stencil_.fields[field].touched.hull(cells_of(own.map, piece.threads));
                }
                if (cells.empty()) return false;
            }
        }
        return true;
    }

    const std::vector<const Touch*>& touches_of(size_t step, uint32_t access) {
        const auto [known, is_new] = touches_.try_emplace({step, access});
        for (size_t trip = 0; is_new && trip < steps_[step].footprints.size(); ++trip) {
            for (const Touch& touch : steps_[step].footprints[trip]->touches) {
                if (touch.access == &summary(step).accesses[access]) known->second.push_back(&touch);
            }
        }
        return known->second;
    }

    /// The outer cells of a tile compute with wrong values, which mustn't lead a read out of its array.
    bool is_safe_input(size_t step, const Piece& piece, const Visit& visit) {
        const kernels::Access& access = summary(step).accesses[visit.access];
        const ThreadValue& address = visit.address;
        const bool is_led_by_data = address.is_loaded || visit.condition.is_loaded;
        // A null pointer has no touch.
        if (is_led_by_data && touches_of(step, visit.access).empty()) return false;
        if (address.is_loaded && !is_aligned(summary(step), access.address, access.alignment)) return false;
        for (const Touch* own : touches_of(step, visit.access)) {
            const Touch& touch = *own;
            if (access.writes || grids_.of_buffer.contains(*touch.buffer)) return false;
            const Buffer& buffer = graph_.buffers[*touch.buffer];
            const bool is_bounded = (touch.has_offset && touch.stray_bytes == 0) ||
                                    stays_within(buffer, piece.threads, address, access.size);
            // The size of a variable that only kernels name isn't known.
            const bool is_sized = visit.is_fixed || has_fixed_size(graph_, buffer);
            if (is_led_by_data && !(is_bounded && is_sized)) return false;
            // Only some entries of such a table may have been written, which a checked run would report.
            if (address.is_loaded && buffer.kind == BufferKind::temporary) return false;
            if (address.has_factors() && buffer.kind != BufferKind::token) {
                int64_t& bytes = input_bytes_[*touch.buffer][step];
                bytes = std::max(bytes, static_cast<int64_t>(touch.end - touch.begin));
            }
        }
        return !access.writes;
    }

    static bool stays_within(const Buffer& buffer, const Box& threads, const ThreadValue& address, uint32_t size) {
        if (!address.buffer || !address.is_bounded()) return false;
        Interval bytes{address.constant, Wide{address.constant} + size};
        if (address.data != 0)
            bytes = bytes + Interval{std::ranges::min(address.choices), std::ranges::max(address.choices)};
        for (size_t atom = 0; atom < address.factors.size(); ++atom) {
            const Interval values = atom < axis_count ? Interval{threads.low[atom], threads.high[atom]} : Interval{};
            if (address.factors[atom] != 0) bytes = bytes + Interval::point(address.factors[atom]) * values;
        }
        return Interval{0, buffer.bytes}.contains(bytes);
    }

    /// A read from far away may be a near one round a torus.
    void find_wraps(size_t step, const CellVisits& visits) {
        const Trace& trace = *grids_.traces[step];
        for (const auto& [map, accesses] : group_accesses(summary(step), trace, visits)) {
            for (size_t piece = 0; piece < visits.size(); ++piece) {
                const Piece& own = trace.pieces[piece];
                for (size_t i = 0; i < visits[piece].size(); ++i) {
                    const uint32_t access = own.visits[i].access;
                    if (summary(step).accesses[access].writes || !accesses.contains(access)) continue;
                    for (const CellVisit& cell : visits[piece][i]) {
                        const Box offsets = offsets_between({}, map, cell.place.map, own.threads);
                        for (int axis = 0; axis < stencil_.rank; ++axis) {
                            stencil_.wraps[axis] |=
                                stencil_.cells.extent(axis) > 2 * farthest_neighbour &&
                                std::max(offsets.low[axis], -offsets.high[axis]) > farthest_neighbour;
                        }
                    }
                }
            }
        }
    }

    Graph& graph_;
    std::span<const StencilLaunch> steps_;
    Grids grids_;
    Stencil stencil_;
    std::map<std::pair<BufferId, int64_t>, uint32_t> fields_;
    std::map<BufferId, std::map<size_t, int64_t>> input_bytes_;  ///< By step.
    std::map<std::pair<size_t, uint32_t>, std::vector<const Touch*>> touches_;
};

}  // namespace

bool may_be_stencil_step(const Graph& graph, const Node& node) {
    const auto* launch = std::get_if<Launch>(&node.work);
    if (!launch || !domain_of(node) || launch->reduction || launch->footprint->has_other_effects) return false;
    const KernelRef& kernel = graph.kernels[launch->kernel];
    const auto is_simple = [&](const Touch& touch) {
        return touch.buffer && touch.access->is_certain && !touch.access->is_atomic;
    };
    const auto can_be_kept = [&](const Effect& effect) {
        const Buffer& buffer = graph.buffers[effect.buffer];
        return effect.writes ? can_be_field(graph, buffer) : buffer.kind != BufferKind::token || buffer.escapes;
    };
    return kernel.summary->is_traceable && !kernel.kernel->runs_as_written() && kernel.kernel->why_plain.empty() &&
           std::ranges::all_of(launch->footprint->touches, is_simple) &&
           std::ranges::all_of(node.effects, can_be_kept) && coordinates_of(graph, *launch);
}

std::optional<Stencil> find_stencil(Graph& graph, Traces& traces, std::span<const StencilLaunch> steps) {
    std::set<BufferId> written;
    for (const StencilLaunch& step : steps) {
        for (const Touch& touch : step.launch->footprint->touches) {
            if (touch.access->writes) written.insert(*touch.buffer);
        }
    }
    const auto is_fit = [&](BufferId buffer) { return can_be_field(graph, graph.buffers[buffer]); };
    if (written.empty() || !std::ranges::all_of(written, is_fit)) return std::nullopt;
    if (std::ranges::any_of(steps,
                            [&](const StencilLaunch& step) { return keeps_address(graph, *step.launch, written); }))
        return std::nullopt;
    std::optional<Grids> grids = find_grids(graph, traces, steps, written);
    return grids ? StencilFinder(graph, steps, std::move(*grids)).run() : std::nullopt;
}

}  // namespace cgc::analysis
