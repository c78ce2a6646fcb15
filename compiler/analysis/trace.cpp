#include "compiler/analysis/trace.hpp"

#include <map>

namespace cgc::analysis {
namespace {

using ir::Box;
using ir::ThreadCoordinate;
using kernels::Term;
using kernels::TermId;
using kernels::TermOp;

constexpr int64_t most_trips = 64;
constexpr size_t most_pieces = 2000, most_visits = 512, most_evaluations = 1'000'000;
constexpr int deepest = 400;
/// Kinds of data that are no operation's result.
constexpr int64_t first_term_kind = 1 << 16;

/// The trips of the kernel's loop over an axis, if each is to be taken for a thread.
std::optional<int64_t> trips_to_pick(const kernels::Summary& summary, const ir::Footprint& footprint) {
    constexpr ir::Interval worthwhile{ir::most_unpicked_trips + 1, 1 << 20};
    if (!summary.axis_loop || !worthwhile.contains(footprint.trips[*summary.axis_loop])) return std::nullopt;
    return static_cast<int64_t>(footprint.trips[*summary.axis_loop]);
}

/// Every thread of the launch that has an effect is in one of these.
std::vector<Box> boxes_of(const std::vector<ThreadCoordinate>& coordinates, const std::vector<int64_t>& extents) {
    std::vector<Box> boxes{Box::at({})};
    for (size_t digit = 0; digit < extents.size(); ++digit) {
        // From its highest coordinate: the whole rows, then what there is of the last.
        std::vector<int> own;
        for (int i = 0; i < std::ssize(coordinates); ++i) {
            if (coordinates[i].digit == digit) own.push_back(i);
        }
        if (own.empty()) continue;
        std::ranges::sort(own, std::greater(), [&](int i) { return coordinates[i].weight; });
        for (Box box : std::exchange(boxes, {})) {
            for (const int i : own) box.high[i] = coordinates[i].extent - 1;
            int64_t left = extents[digit];
            for (const int i : own) {
                box.high[i] = left / coordinates[i].weight - 1;
                if (!box.empty()) boxes.push_back(box);
                box.low[i] = ++box.high[i];
                left %= coordinates[i].weight;
            }
        }
    }
    return boxes;
}

class Tracer {
public:
    Tracer(ir::Graph& graph, const ir::Launch& launch, const std::vector<ir::ArgumentField>& varying)
        : exprs_(graph.exprs),
          launch_(launch),
          domain_(*launch.footprint->domain),
          summary_(*graph.kernels[launch.kernel].summary),
          varying_(varying),
          values_(summary_.terms.size()) {}

    std::optional<Trace> run(std::vector<ThreadCoordinate> coordinates) {
        Trace result{std::move(coordinates)};
        std::vector<Box> pending = start(result.coordinates);
        while (!pending.empty()) {
            Piece piece{arithmetic_.box = pending.back()};
            pending.pop_back();
            arithmetic_.refinement.reset();
            ++epoch_;
            first_epoch_ = epoch_;
            follow(kernels::Loop::none, piece);
            const std::optional<Refinement> refinement = arithmetic_.refinement;
            if (evaluations_ > most_evaluations || result.pieces.size() > most_pieces) return std::nullopt;
            if (!refinement && is_lost_) return std::nullopt;
            is_lost_ = false;
            if (!refinement) {
                pair_branches(piece);
                result.pieces.push_back(std::move(piece));
            } else if (refinement->kind == Refinement::Kind::cut) {
                pending.insert(pending.end(), 2, piece.threads);
                pending.back().high[refinement->coordinate] = refinement->at - 1;
                pending.end()[-2].low[refinement->coordinate] = refinement->at;
            } else {
                if (!factorise(result.coordinates, refinement->coordinate, refinement->at)) return std::nullopt;
                result.pieces.clear();
                pending = start(result.coordinates);
            }
        }
        result.tables = std::move(tables_);
        return result;
    }

private:
    struct Known {
        ThreadValue value;
        uint64_t epoch = 0;
        bool changes_by_trip = false;
    };

    std::vector<Box> start(const std::vector<ThreadCoordinate>& coordinates) {
        using Kind = ir::Domain::Digit::Kind;
        arithmetic_.may_factorise = coordinates.size() < ir::axis_count;
        indices_ = {};
        std::vector<int64_t> extents;
        for (const ir::Domain::Digit& digit : domain_.digits) {
            ThreadValue value;
            for (size_t i = 0; i < coordinates.size(); ++i)
                value.factors[i] = coordinates[i].digit == extents.size() ? coordinates[i].weight : 0;
            extents.push_back(*exprs_.as_integer(digit.extent));
            const int64_t threads = launch_.block[digit.axis], blocks = ir::ceil_div(extents.back(), threads);
            ThreadValue &thread = indices_[digit.axis], &block = indices_[ir::axis_count + digit.axis];
            if (digit.kind == Kind::thread || (digit.kind == Kind::global && blocks == 1)) {
                thread = value;
            } else if (digit.kind == Kind::block || threads == 1) {
                block = value;
            } else {
                thread.factors[ThreadValue::first_thread_index + digit.axis] = 1;
                block.factors[ThreadValue::first_block_index + digit.axis] = 1;
                arithmetic_.indices[digit.axis] = {threads, blocks, value};
            }
        }
        picked_trip_.reset();
        for (size_t i = 0; i < coordinates.size(); ++i) {
            if (coordinates[i].digit != extents.size()) continue;
            if (!picked_trip_) picked_trip_.emplace();
            picked_trip_->factors[i] = coordinates[i].weight;
        }
        if (picked_trip_) extents.push_back(*trips_to_pick(summary_, *launch_.footprint));
        return boxes_of(coordinates, extents);
    }

    bool is_picked(int64_t loop) const { return picked_trip_ && summary_.loops[*summary_.axis_loop].number == loop; }
    bool is_over() const { return is_lost_ || arithmetic_.refinement || evaluations_ > most_evaluations; }
    static bool is_false(const ThreadValue& truth) { return truth.is_constant() && truth.constant == 0; }

    bool is_fixed(TermId address) { return !value(address).moves() && starts_.contains(value(address).data); }

    /// One trip of a loop, or the whole kernel.
    void follow(int64_t loop, Piece& piece) {
        for (size_t i = 0; i < summary_.work.size() && !is_over(); ++i) {
            if (summary_.work[i].loop == loop) follow_work(i, piece);
        }
        for (uint32_t i = 0; i < summary_.accesses.size() && !is_over(); ++i) {
            const kernels::Access& access = summary_.accesses[i];
            if (access.loop != loop || is_false(value(access.condition))) continue;
            const ThreadValue condition = value(access.condition);
            piece.visits.push_back(
                {i, value(access.address), condition, condition.is_constant(), is_fixed(access.address)});
            piece.uses_position |= condition.moves();
            is_lost_ |= piece.visits.size() > most_visits;
        }
        for (const kernels::Loop& inner : summary_.loops) {
            if (inner.parent != loop || is_over() || is_false(value(inner.entered))) continue;
            if (is_picked(inner.number))
                follow(inner.number, piece);
            else
                for_each_trip(inner, [&] { follow(inner.number, piece); });
        }
        piece.instructions += static_cast<double>(std::exchange(operations_on_data_, 0));
    }

    void follow_work(size_t position, Piece& piece) {
        const kernels::Work& work = summary_.work[position];
        const auto use = [&](TermId term) {
            const ThreadValue operand = value(term);
            piece.computation.push_back(arithmetic_.name(operand));
            piece.uses_position |= operand.moves() || operand.buffer;
            return operand.is_loaded;
        };
        if (is_false(value(work.condition))) return;
        piece.computation.push_back(position);
        piece.instructions += work.instructions;
        const bool is_led_by_data = use(work.condition);
        for (const TermId operand : work.operands) use(operand);
        for (const TermId address : work.local_addresses)
            is_lost_ |= use(address) || (is_led_by_data && !is_fixed(address));
    }

    template <class Body>
    void for_each_trip(const kernels::Loop& loop, Body&& body) {
        for (int64_t trip = 0; !is_over(); ++trip) {
            trips_[loop.number] = trip;
            ++epoch_;
            body();
            const ThreadValue again = value(loop.again);
            is_lost_ |= !again.is_constant() || trip > most_trips;
            if (is_false(again)) break;
        }
        trips_.erase(loop.number);
        ++epoch_;
    }

    /// Finds the stores that both arms of a branch make.
    void pair_branches(Piece& piece) {
        const auto is_plain_store = [&](const Visit& visit) {
            const kernels::Access& access = summary_.accesses[visit.access];
            return access.writes && access.loop == kernels::Loop::none && visit.address.data == 0;
        };
        for (Visit& visit : piece.visits) {
            if (visit.is_certain || !is_plain_store(visit)) continue;
            const uint32_t otherwise = arithmetic_.name(arithmetic_.apply(TermOp::logical_not, 1, visit.condition, {}));
            visit.is_certain = std::ranges::any_of(piece.visits, [&](const Visit& other) {
                return is_plain_store(other) && arithmetic_.name(other.condition) == otherwise &&
                       arithmetic_.name(other.address) == arithmetic_.name(visit.address) &&
                       summary_.accesses[other.access].size == summary_.accesses[visit.access].size;
            });
        }
    }

    ThreadValue value(TermId id) {
        if (const Known& known = values_[id]; known.epoch >= (known.changes_by_trip ? epoch_ : first_epoch_)) {
            changes_by_trip_ |= known.changes_by_trip;
            return known.value;
        }
        is_lost_ |= depth_ > deepest;
        if (is_over()) return {};
        ++evaluations_;
        ++depth_;
        const bool outer_changes = std::exchange(changes_by_trip_, false);
        const ThreadValue result = compute(id);
        --depth_;
        values_[id] = {result, epoch_, changes_by_trip_};
        changes_by_trip_ |= outer_changes;
        return result;
    }

    ThreadValue unknown(TermId id, bool is_loaded) {
        ThreadValue data = arithmetic_.opaque(first_term_kind + id, summary_.terms[id].bits);
        data.is_loaded = is_loaded;
        return data;
    }

    ThreadValue start_of_variable(TermId id) {
        ThreadValue address = unknown(id, false);
        starts_.insert(address.data);
        return address;
    }

    ThreadValue compute(TermId id) {
        const Term& term = summary_.terms[id];
        const auto [a, b, c] = term.operands;
        switch (term.op) {
            case TermOp::constant: return {term.value};
            case TermOp::index:
                if (term.value < std::ssize(indices_)) return indices_[term.value];
                return {term.value < 9 ? launch_.block[term.value % 3]
                                       : *exprs_.as_integer(domain_.grid[term.value % 3])};
            case TermOp::argument: return argument(id);
            case TermOp::variable: return start_of_variable(id);
            case TermOp::unknown: return term.value == Term::local_address ? start_of_variable(id) : unknown(id, true);
            case TermOp::table: return look_up(id);
            case TermOp::induction: return counter(term);
            case TermOp::last_value: return last_value(id);
            case TermOp::select: {
                const ThreadValue truth = value(a);
                if (truth.is_constant()) return value(truth.constant != 0 ? b : c);
                const ThreadValue if_true = value(b);
                return counted(arithmetic_.select(term.bits, truth, if_true, value(c)));
            }
            case TermOp::truncate: return arithmetic_.apply(term.op, term.bits, value(a), {});
            case TermOp::zero_extend:
            case TermOp::sign_extend:
            case TermOp::logical_not: return arithmetic_.apply(term.op, summary_.terms[a].bits, value(a), {});
            default: return binary(term);
        }
    }

    ThreadValue counted(ThreadValue result) {
        operations_on_data_ += result.is_loaded ? 1 : 0;
        return result;
    }

    ThreadValue binary(const Term& term) {
        const int bits = summary_.terms[term.operands[0]].bits;
        const bool is_logic = bits == 1 && (term.op == TermOp::bit_and || term.op == TermOp::bit_or);
        const auto decides = [&](const ThreadValue& truth) {
            return (truth.constant != 0) == (term.op == TermOp::bit_or);
        };
        ThreadValue left = value(term.operands[0]);
        if (is_logic && left.is_constant()) return decides(left) ? left : value(term.operands[1]);
        ThreadValue right = value(term.operands[1]);
        if (is_logic && right.is_constant()) return decides(right) ? right : left;
        return counted(arithmetic_.apply(term.op, bits, left, right));
    }

    ThreadValue argument(TermId id) {
        const Term& term = summary_.terms[id];
        ThreadValue anything = unknown(id, false);
        const auto& fields = launch_.arguments[term.value].fields;
        const auto field = std::ranges::find(fields, term.detail, &ir::Argument::Field::offset);
        if (field == fields.end() || 8 * format::size_of(exprs_.type(field->value)) != term.bits) return anything;
        const bool varies =
            std::ranges::count(varying_, ir::ArgumentField{static_cast<uint32_t>(term.value), term.detail}) != 0;
        const std::optional<ir::BufferOffset> place = exprs_.split(field->value);
        const std::optional<int64_t> number = exprs_.as_integer(place ? place->offset : field->value);
        ThreadValue result =
            number && !varies ? arithmetic_.apply(TermOp::truncate, term.bits, {*number}, {}) : anything;
        if (place) result.buffer = place->buffer;
        return result;
    }

    ThreadValue look_up(TermId id) {
        const Term& term = summary_.terms[id];
        const std::vector<int64_t>& entries = summary_.tables[term.value].entries;
        const ThreadValue offset = value(term.operands[0]);
        const int64_t size = term.bits / 8;
        std::vector<int64_t> found;
        for (const int64_t byte : arithmetic_.listed(offset)) {
            if (byte < 0 || byte % size != 0 || byte / size >= std::ssize(entries)) {
                found.clear();
                break;
            }
            found.push_back(entries[byte / size]);
        }
        if (found.empty()) return arithmetic_.opaque(first_term_kind + id, term.bits, offset);
        tables_.insert(term.value);
        return arithmetic_.one_of(std::move(found), first_term_kind + id, offset);
    }

    ThreadValue counter(const Term& term) {
        if (is_picked(term.value)) {
            // Then it doesn't wrap, so every trip before one that runs has run.
            const ThreadValue first = value(term.operands[0]), step = value(term.operands[1]);
            is_lost_ |= !first.is_constant() || !ir::Interval{0, 1 << 20}.contains(first.constant) ||
                        !step.is_constant() || step.constant != 1;
            return arithmetic_.sum(first, *picked_trip_);
        }
        changes_by_trip_ = true;
        const auto trip = trips_.find(term.value);
        is_lost_ |= trip == trips_.end() || term.bits == 1;
        if (is_lost_) return {};
        const ThreadValue first = value(term.operands[0]), step = value(term.operands[1]);
        return arithmetic_.apply(TermOp::add, term.bits, first, arithmetic_.scaled(step, trip->second));
    }

    ThreadValue last_value(TermId id) {
        const Term& term = summary_.terms[id];
        const kernels::Loop& loop = *std::ranges::find(summary_.loops, term.value, &kernels::Loop::number);
        is_lost_ |= trips_.contains(loop.number) || is_picked(loop.number);
        ThreadValue last;
        for_each_trip(loop, [&] {
            if (is_false(value(loop.again))) last = value(term.operands[0]);
        });
        if (last.data != 0) last.data = arithmetic_.name_of_list({first_term_kind + id, last.data});
        return last;
    }

    ir::ExprPool& exprs_;
    const ir::Launch& launch_;
    const ir::Domain& domain_;
    const kernels::Summary& summary_;
    const std::vector<ir::ArgumentField>& varying_;
    ThreadArithmetic arithmetic_;
    std::array<ThreadValue, size_t{2} * ir::axis_count> indices_;  ///< threadIdx, then blockIdx.
    std::optional<ThreadValue> picked_trip_;
    std::vector<Known> values_;
    std::map<int64_t, int64_t> trips_;
    std::set<uint32_t> tables_;
    std::set<uint32_t> starts_;  ///< The names of the data that are variables' addresses.
    uint64_t epoch_ = 0;         ///< Counts changes of piece and of trip.
    uint64_t first_epoch_ = 0;   ///< Of this piece.
    size_t evaluations_ = 0;
    size_t operations_on_data_ = 0;
    int depth_ = 0;
    bool changes_by_trip_ = false;
    bool is_lost_ = false;
};

}  // namespace

std::optional<std::vector<ThreadCoordinate>> coordinates_of(const ir::Graph& graph, const ir::Launch& launch) {
    const ir::Domain& domain = *launch.footprint->domain;
    if (!std::ranges::all_of(domain.grid, [&](ir::Expr blocks) { return graph.exprs.as_integer(blocks) > 0; }))
        return std::nullopt;
    std::vector<ThreadCoordinate> coordinates;
    ir::Wide threads = 1;
    for (uint32_t digit = 0; digit < domain.digits.size(); ++digit) {
        const int64_t extent = graph.exprs.as_integer(domain.digits[digit].extent).value_or(0);
        threads *= extent;
        if (threads < 1 || threads > INT32_MAX) return std::nullopt;
        if (extent > 1) coordinates.push_back({digit, 1, extent});
    }
    const std::optional<int64_t> trips = trips_to_pick(*graph.kernels[launch.kernel].summary, *launch.footprint);
    if (trips && coordinates.size() < ir::axis_count)
        coordinates.push_back({static_cast<uint32_t>(domain.digits.size()), 1, *trips});
    return coordinates.size() <= ir::axis_count ? std::optional(coordinates) : std::nullopt;
}

bool factorise(std::vector<ThreadCoordinate>& coordinates, int coordinate, int64_t radix) {
    const ThreadCoordinate whole = coordinates[coordinate];
    const bool is_highest = std::ranges::none_of(coordinates, [&](const ThreadCoordinate& other) {
        return other.digit == whole.digit && other.weight > whole.weight;
    });
    if (coordinates.size() == ir::axis_count || (!is_highest && whole.extent % radix != 0)) return false;
    coordinates[coordinate].extent = radix;
    coordinates.push_back({whole.digit, whole.weight * radix, static_cast<int64_t>(ir::ceil_div(whole.extent, radix))});
    return true;
}

std::optional<Trace> trace(ir::Graph& graph, const ir::Launch& launch, const std::vector<ir::ArgumentField>& varying,
                           std::vector<ThreadCoordinate> coordinates) {
    // A deep nest would use up all the evaluations to no end.
    const kernels::Summary& summary = *graph.kernels[launch.kernel].summary;
    std::map<int64_t, ir::Wide> in_all{{kernels::Loop::none, 1}};
    for (size_t i = 0; i < summary.loops.size(); ++i) {
        const ir::Wide own = i == summary.axis_loop ? 1 : std::min<ir::Wide>(launch.footprint->trips[i], most_trips);
        in_all[summary.loops[i].number] = in_all[summary.loops[i].parent] * own;
        if (in_all[summary.loops[i].number] > ir::Wide{most_trips} * most_trips) return std::nullopt;
    }
    return Tracer(graph, launch, varying).run(std::move(coordinates));
}

}  // namespace cgc::analysis
