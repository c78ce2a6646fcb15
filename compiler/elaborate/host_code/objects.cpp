// Where objects come from, and when they move to the device.
#include <fmt/format.h>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/ir/host_code.hpp"

namespace cgc::elaborate::host {
namespace {

/// As `cudaMalloc` promises.
constexpr uint32_t allocation_alignment = 256;

/// The values that a pointer may be, through choices and slots, or `with_offsets` be made from.
std::vector<Expr> origins_of(Builder& builder, Expr pointer, bool with_offsets) {
    std::vector<Expr> origins;
    std::set<Expr> seen;
    for (std::vector<Expr> pending{pointer}; !pending.empty();) {
        const Expr next = pending.back();
        pending.pop_back();
        const ir::ExprNode node = builder.exprs[next];
        // A slot's sources include the conditions that choose its value.
        if (node.type == ScalarType::boolean || !seen.insert(next).second) continue;
        if (node.op == Op::select) {
            pending.insert(pending.end(), {node.operands[1], node.operands[2]});
        } else if (with_offsets && (node.op == Op::add || node.op == Op::convert)) {
            pending.push_back(node.operands[0]);
        } else if (node.op == Op::load && builder.is_slot(node.operands[0])) {
            llvm::append_range(pending, builder.provenance(node.operands[0]).sources);
        } else {
            origins.push_back(next);
        }
    }
    return origins;
}

/// The largest value that a few launches give, with each size at either end. Empty if it depends on a scalar.
std::optional<int64_t> largest_sample(Builder& builder, Expr value) {
    ir::ExprPool& exprs = builder.exprs;
    std::optional<int64_t> largest;
    const std::vector<Expr> sizes = exprs.find(value, Op::parameter);
    constexpr size_t most_sizes = 8;
    for (uint32_t corner = 0; sizes.size() <= most_sizes && corner >> sizes.size() == 0; ++corner) {
        std::map<Expr, Expr> values;
        for (const auto& [position, size] : llvm::enumerate(sizes)) {
            const format::Parameter& declared = builder.graph.parameters[exprs[size].index].declaration;
            if (declared.kind != format::ParameterKind::bounded_size) return std::nullopt;
            values[size] = exprs.integer((corner >> position & 1) != 0 ? declared.bound : 1);
        }
        const auto sample = [&](const auto& self, Expr part) -> Expr {
            if (const auto found = values.find(part); found != values.end()) return found->second;
            ir::ExprNode node = exprs[part];
            for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
                node.operands[i] = self(self, node.operands[i]);
            return values[part] = exprs.rebuild(node);
        };
        largest = std::max(largest, exprs.as_integer(sample(sample, value)));
    }
    return largest;
}

/// The buffers that a pointer may be the start of, as one that a device loop has swapped. None if it may be any other.
std::set<ir::BufferId> buffers_behind(Builder& builder, Expr pointer) {
    std::set<ir::BufferId> buffers;
    for (const Expr origin : origins_of(builder, pointer, false)) {
        if (builder.exprs[origin].op != Op::address) return {};
        buffers.insert(builder.exprs[origin].index);
    }
    return buffers;
}

}  // namespace

const kernels::ArrayHint& Evaluator::hint() {
    static const kernels::ArrayHint none;
    const Frame* frame = frame_;
    while (frame && !frame->is_users && frame->caller) frame = frame->caller;
    return frame && frame->instruction ? frame->unit.hint(*frame->instruction) : none;
}

Expr Evaluator::allocate_on_device(Expr bytes, const kernels::ArrayHint& hint, bool is_hosts) {
    space_.check_known(bytes);
    builder_.need(bytes, Known::launch, where(), "the size of an allocation");
    // Signed, so that `(n - 2) * sizeof(float)` has a bound.
    bytes = count_of(bytes, ScalarType::u8);
    const std::string name = hint.name.empty() ? "allocation" : hint.name;
    builder_.require(exprs_.binary(Op::less_equal, exprs_.integer(0), bytes), where(),
                     [] { return "this size is negative"; });
    // Intervals lose the bound in the usual ways of rounding up. Samples find it, and the launch checks.
    constexpr int64_t tolerated = 1 << 20;
    const std::optional<int64_t> sampled = exprs_.as_integer(bytes) ? std::nullopt : largest_sample(builder_, bytes);
    if (sampled >= 0 && exprs_.range(bytes).high > 4 * ir::Wide{*sampled} + tolerated) {
        const Expr room = exprs_.integer(*sampled);
        builder_.require(exprs_.binary(Op::less_equal, bytes, room), where(),
                         [] { return "this allocation is larger than with the sizes at their bounds"; });
        bytes = exprs_.binary(Op::min, bytes, room);
    }
    const uint64_t most = builder_.bound_on_bytes({bytes}, 1, name, where());
    const uint32_t element = hint.word ? size_of(*hint.word) : std::min(4U, exprs_.known_multiple(bytes));
    if (is_hosts) {
        const auto entry = moved_.insert(builder_.graph.buffers.size()).first;
        builder_.on_roll_back([this, entry] { moved_.erase(entry); });
    }
    return exprs_.address(builder_.add_buffer({.name = name,
                                               .bytes = most,
                                               .element_size = element,
                                               .alignment = allocation_alignment,
                                               .home = builder_.position.loop_region,
                                               .declaration = where()},
                                              bytes));
}

Expr Evaluator::allocate(Object::Kind kind, Expr bytes, Site site) {
    if (next_on_stack_ == first_heap_object || space_.heap_end == last_object)
        throw LimitReached{{where(), "the host code makes more objects than the limit of 15 million"}};
    const ObjectId id = kind == Object::Kind::stack ? next_on_stack_++ : space_.heap_end++;
    space_.stack_end = std::max(space_.stack_end, next_on_stack_);
    const std::optional<int64_t> size = exprs_.as_integer(bytes);
    auto object = std::make_shared<Object>(
        Object{kind, static_cast<uint64_t>(size.value_or(0)), site, builder_.position.region->id});
    if (kind == Object::Kind::device_allocation || !size || object->size > largest_object ||
        (plans_.on_device.contains(site) && !is_before_main_))
        object->home = allocate_on_device(bytes, hint(), kind != Object::Kind::device_allocation);
    memory[id] = object;
    if (!object->home) return space_.address_of(id);
    builder_.graph.buffers[exprs_[*object->home].index].allocated_bytes = count_of(bytes, ScalarType::u8);
    const auto entry = device_allocations_.emplace(exprs_[*object->home].index, id).first;
    builder_.on_roll_back([this, entry] { device_allocations_.erase(entry); });
    return *object->home;
}

void Evaluator::release(Expr pointer) {
    const bool is_carried = std::ranges::any_of(exprs_.find(pointer, Op::load),
                                                [&](Expr load) { return exprs_.type(load) == ScalarType::u64; });
    const std::set<ir::BufferId> buffers = is_carried ? buffers_behind(builder_, pointer) : std::set<ir::BufferId>();
    return buffers.empty() ? release(pointer, builder_.always) : release_one_of(buffers);
}

void Evaluator::release(Expr pointer, Expr condition) {
    if (const std::optional<std::array<Expr, 3>> choice = space_.split_choice(pointer)) {
        release((*choice)[1], exprs_.logical_and(condition, (*choice)[0]));
        release((*choice)[2], exprs_.logical_and(condition, exprs_.logical_not((*choice)[0])));
    } else if (const std::optional<HostAddress> address = space_.split(pointer)) {
        if (address->object >= first_heap_object) space_.erase_where(memory, address->object, condition);
    } else if (const std::optional<ir::BufferOffset> place = exprs_.split(pointer)) {
        if (builder_.buffer_of(pointer)->kind == ir::BufferKind::argument)
            warn(where(), fmt::format("this frees '{}', which is the caller's, so it is left out",
                                      builder_.buffer_of(pointer)->name));
        const auto found = device_allocations_.find(place->buffer);
        if (found != device_allocations_.end()) space_.erase_where(memory, found->second, condition);
    }
}

/// Their objects serve only to find what a trip doesn't free. If the same trip made them all, any will do.
void Evaluator::release_one_of(const std::set<ir::BufferId>& buffers) {
    std::optional<ObjectId> chosen;
    for (const ir::BufferId buffer : buffers) {
        const auto found = device_allocations_.find(buffer);
        if (found == device_allocations_.end() || builder_.graph.buffers[buffer].home != builder_.position.loop_region)
            return;
        if (memory.contains(found->second)) chosen = found->second;
    }
    if (chosen) memory.erase(*chosen);
}

const Object& Evaluator::object_at(ObjectId id) {
    if (id != edge_object && id < symbols_.size() && !space_.initial.contains(id)) load_global(id);
    if (const Object* object = space_.find(memory, id)) return *object;
    fault(
        "this uses memory that is gone: it was freed, or was a variable of a function that has returned. "
        "Host code may keep a pointer to a graph's array, but not to its variable");
}

void Evaluator::note_stored(const ir::BufferOffset& place, const Piece& piece) {
    if (!space_.points_into(memory, piece.value)) return;
    plans_.stores_host_pointers = true;
    const ir::Interval at = exprs_.range(place.offset) + ir::Interval::point(piece.offset);
    stored_pointers_[place.buffer].emplace(at.low, at.high);
    for (const Expr constant : exprs_.find(piece.value, Op::constant)) {
        const std::optional<HostAddress> address = space_.split(constant);
        if (const Object* object = address ? space_.find(memory, address->object) : nullptr)
            stored_objects_.insert(object->site);
    }
}

bool Evaluator::may_be_stored(Expr pointer) {
    return std::ranges::any_of(origins_of(builder_, pointer, true), [&](Expr origin) {
        const ir::ExprNode node = exprs_[origin];
        const std::optional<ir::BufferOffset> place =
            node.op == Op::load ? exprs_.split(node.operands[0]) : std::nullopt;
        if (!place || !stored_pointers_.contains(place->buffer)) return exprs_.known(origin) == Known::device;
        return std::ranges::any_of(stored_pointers_[place->buffer], [&](const auto& range) {
            return !exprs_.range(place->offset).intersect({range.first, range.second}).empty();
        });
    });
}

Expr Evaluator::on_device(Expr pointer) {
    if (!space_.points_into(memory, pointer)) {
        if (plans_.stores_host_pointers && !plans_.follows_stored_pointers && may_be_stored(pointer)) {
            plans_.follows_stored_pointers = true;
            throw Retry{};
        }
        return pointer;
    }
    if (const std::optional<std::array<Expr, 3>> choice = space_.split_choice(pointer)) {
        const Expr if_true = on_device((*choice)[1]);
        return stable(builder_.choose((*choice)[0], if_true, on_device((*choice)[2])));
    }
    const std::optional<HostAddress> address = space_.split(pointer);
    if (!address) reject(where(), "a graph can't tell which host object this pointer leads to");
    const Object& found = object_at(address->object);
    if (found.home) return exprs_.offset(*found.home, address->offset);

    // If its address is on the device already, that must be its home's.
    const bool is_stored = stored_objects_.contains(found.site) && !plans_.on_device.contains(found.site);
    if (found.region != builder_.position.region->id || is_stored) {
        if (!plans_.on_device.insert(found.site).second)
            reject(where(),
                   "a graph can't move this host memory to the device under a condition or in a device loop; "
                   "make it an array of the graph");
        if (found.global) plans_.globals_on_device.push_back(found.global);
        throw Retry{};
    }
    const uint64_t size = found.size;
    const Bytes bytes = found.contents.read(exprs_, 0, size);
    kernels::ArrayHint names = hint();
    names.name = address->object < symbols_.size() ? symbols_[address->object]->name : "host memory";
    const Expr home = allocate_on_device(exprs_.integer(size), names, true);
    note_access(address->object, 0, size, false);
    space_.change(memory, address->object).home = home;
    // What it points to moves with it.
    upload(home, size, bytes, word_for({home}, {exprs_.integer(size)}));
    note_move(address->object, exprs_[home].index);
    return exprs_.offset(home, address->offset);
}

}  // namespace cgc::elaborate::host
