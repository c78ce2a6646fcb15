#include "compiler/elaborate/host_code/carried_memory.hpp"

#include <algorithm>

#include "compiler/elaborate/counters.hpp"
#include "compiler/ir/walk.hpp"

namespace cgc::elaborate::host {
namespace {

constexpr const char* keeps_memory = "a trip allocates memory that it doesn't free; allocate before the loop";

}  // namespace

CarriedMemory::CarriedMemory(Builder& builder, AddressSpace& space, ChangingScalars& changing, const Memory& entry,
                             SourceRange loop, LoopPlan* unrollable)
    : builder_(builder),
      exprs_(builder.exprs),
      space_(space),
      changing_(changing),
      entry_(entry),
      top_(entry),
      loop_(loop),
      unrollable_(unrollable),
      outer_region_(builder.position.loop_region),
      first_buffer_(builder.graph.buffers.size()) {
    for (const auto& [place, scalar] : changing.by_place) {
        Contents& contents = space.change(top_, place.first).contents;
        if (scalar.unknown) {
            contents.write(exprs_, place.second, *scalar.unknown);
            continue;
        }
        Cell cell{place.first, {place.second, scalar.type}, add_slot(scalar.type)};
        cell.first = space.follow_move(entry, contents.read(exprs_, cell.span));
        cell.next = cell.current = exprs_.load(cell.slot, scalar.type);
        if (!space.is_unknown(cell.first)) builder.provenance(cell.slot).sources.push_back(cell.first);
        contents.write(exprs_, place.second, cell.current);
        by_current_[cell.current] = cells_.size();
        cells_.push_back(cell);
    }
    first_trip_buffer_ = builder.graph.buffers.size();
}

Expr CarriedMemory::add_slot(ScalarType type) {
    const ScopedValue outside(builder_.position.loop_region, outer_region_);
    const Note note{loop_, "it depends on a value that changes in this loop, and the loop runs on the device"};
    return builder_.add_slot(type, {note, {builder_.always}, unrollable_});
}

void CarriedMemory::unroll_or_reject(const std::string& message) const {
    Builder::try_unrolling(unrollable_, {loop_, "a loop is unrolled because " + message});
    reject(loop_, "this loop must run on the device, but " + message);
}

void CarriedMemory::check_portable(Expr value) const {
    for (const auto& [id, object] : next_) {
        const bool is_kept = object->home && std::ranges::count(exprs_.find(value, Op::address), *object->home) > 0;
        if (is_kept && !space_.find(entry_, id)) unroll_or_reject(keeps_memory);
    }
    if (space_.points_into(entry_, value) || space_.points_into(next_, value))
        unroll_or_reject("it changes a pointer to host memory; use an index, or a device array");
}

void CarriedMemory::note_read(Expr value) {
    for (const Expr load : exprs_.find(value, Op::load)) {
        const auto found = by_current_.find(load);
        if (found == by_current_.end()) continue;
        cells_[found->second].is_read = true;
    }
}

void CarriedMemory::note_reads(const ir::Body& trip) {
    ir::for_each_node(trip, [&](const ir::Node& node) {
        ir::for_each_operand(node, [&](Expr value) { note_read(value); });
        if (const auto* launch = std::get_if<ir::Launch>(&node.work)) {
            for (const Expr blocks : launch->grid) note_read(blocks);
        }
    });
}

void CarriedMemory::read_all() {
    for (const Cell& cell : cells_) note_read(cell.current);
}

bool CarriedMemory::learn(const Memory& next) {
    for (const auto& [id, object] : next) {
        if (space_.find(entry_, id) || object->kind == Object::Kind::stack) continue;
        const Expr is_kept = object->exists_if.value_or(builder_.always);
        if (exprs_.known(is_kept) != Known::launch || space_.is_unknown(is_kept)) unroll_or_reject(keeps_memory);
        Builder::try_unrolling(unrollable_, {loop_, std::string("a loop is unrolled because ") + keeps_memory});
        builder_.require(exprs_.logical_not(is_kept), loop_, [] { return keeps_memory; });
    }
    next_ = next;
    bool has_learnt = false;
    space_.for_each_difference(top_, next, [&](ObjectId object, Span span, Expr, Expr value) {
        auto& known = changing_.by_place;
        // Memory that is reused for another type is carried as the words that both are made of.
        for (uint64_t at = span.offset; at < span.end();) {
            const auto after = known.upper_bound({object, at});
            const auto holder = after == known.begin() ? known.end() : std::prev(after);
            const bool is_held = holder != known.end() && holder->first.first == object &&
                                 Span{holder->first.second, holder->second.type}.end() > at;
            if (is_held) {
                if (space_.is_unknown(value) && !holder->second.unknown) {
                    holder->second.unknown =
                        exprs_.convert(exprs_.find(value, Op::condition).front(), holder->second.type);
                    has_learnt = true;
                }
                at = Span{holder->first.second, holder->second.type}.end();
                continue;
            }
            const bool is_cut =
                after != known.end() && after->first.first == object && after->first.second < span.end();
            const uint64_t room = (is_cut ? after->first.second : span.end()) - at;
            known[{object, at}] = {at == span.offset && !is_cut ? span.type : unsigned_word(room)};
            has_learnt = true;
        }
    });
    for (Cell& cell : cells_) {
        if (const Object* object = space_.find(next, cell.object))
            cell.next = space_.follow_move(next, object->contents.read(exprs_, cell.span));
    }
    return has_learnt;
}

bool CarriedMemory::is_made_in_trip(Expr value, size_t first_buffer) const {
    return std::ranges::any_of(exprs_.find(value, Op::load),
                               [&](Expr load) { return exprs_[exprs_[load].operands[0]].index >= first_buffer; });
}

Expr CarriedMemory::after_loop(Expr value, Expr condition) {
    if (!is_made_in_trip(value, first_buffer_)) return value;
    value = space_.follow_move(entry_, value);
    if (space_.is_unknown(value)) return exprs_.convert(exprs_.find(value, Op::condition).front(), exprs_.type(value));
    if (space_.points_into(entry_, value)) check_portable(value);
    note_read(value);
    note_read(condition);
    for (Cell& cell : cells_) {
        if (cell.next != value || !cell.is_read) continue;
        cell.is_read_after = true;
        return cell.current;
    }
    const Expr slot = add_slot(exprs_.type(value));
    builder_.provenance(slot).sources = {value, condition};
    const bool may_be_missing = is_made_in_trip(value, first_trip_buffer_);
    results_.push_back(
        {slot, may_be_missing ? exprs_.select(condition, value, exprs_.integer(0, exprs_.type(value))) : value});
    return exprs_.load(slot, exprs_.type(value));
}

bool CarriedMemory::is_changing_host_pointer(Expr value) const {
    const auto is_host_pointer = [&](Expr pointer) {
        return space_.points_into(entry_, space_.follow_move(entry_, pointer));
    };
    const auto carries_one = [&](Expr load) {
        const auto found = by_current_.find(load);
        return found != by_current_.end() &&
               (is_host_pointer(cells_[found->second].first) || is_host_pointer(cells_[found->second].next));
    };
    return exprs_.type(value) == ScalarType::u64 && is_made_in_trip(value, first_buffer_) &&
           (is_host_pointer(value) || std::ranges::any_of(exprs_.find(value, Op::load), carries_one));
}

Memory CarriedMemory::after_loop(const Memory& memory, Expr condition) {
    // What the last trip allocated counts as changed from nothing.
    Memory before = entry_, result = memory;
    for (const auto& [id, object] : memory) {
        if (space_.find(entry_, id)) continue;
        if (object->home) builder_.graph.buffers[exprs_[*object->home].index].home = outer_region_;
        before[id] = std::make_shared<Object>();
    }
    space_.for_each_difference(before, memory, [&](ObjectId object, Span span, Expr, Expr value) {
        // The IR doesn't say where a local variable ends, and one of a trip, such as an iterator, isn't used again.
        const bool may_be_dead = object >= first_stack_object && object < first_heap_object;
        value = may_be_dead && is_changing_host_pointer(value)
                    ? space_.hidden("a pointer to host memory that a loop on the device changes", unrollable_)
                    : after_loop(value, condition);
        space_.change(result, object).contents.write(exprs_, span.offset, value);
    });
    return result;
}

std::optional<uint64_t> CarriedMemory::finish(Expr again, bool is_conditional, ir::Assign& before, ir::Assign& after) {
    space_.check_known(again);
    note_read(again);
    const auto count_read = [&] { return std::ranges::count(cells_, true, &Cell::is_read); };
    for (ptrdiff_t read = 0; read != count_read();) {
        read = count_read();
        for (const Cell& cell : cells_) {
            if (cell.is_read) note_read(cell.next);
        }
    }
    std::optional<uint64_t> trips;
    for (const Cell& cell : cells_) {
        if (!cell.is_read) continue;
        check_portable(cell.first);
        check_portable(cell.next);
        space_.check_known(cell.first);
        before.stores.push_back({cell.slot, cell.first});
        const bool may_be_missing =
            is_conditional && !cell.is_read_after && is_made_in_trip(cell.next, first_trip_buffer_);
        if (cell.next != cell.current)
            after.stores.push_back(
                {cell.slot, may_be_missing ? exprs_.select(again, cell.next, cell.current) : cell.next});
        std::vector<Expr>& sources = builder_.provenance(cell.slot).sources;
        sources.insert(sources.end(), {cell.next, again});
        if (const std::optional<Counter> counter = as_counter(exprs_, cell.first, cell.current, cell.next, again))
            trips = count_trips(*counter);
    }
    after.stores.insert(after.stores.end(), results_.begin(), results_.end());
    return trips;
}

}  // namespace cgc::elaborate::host
