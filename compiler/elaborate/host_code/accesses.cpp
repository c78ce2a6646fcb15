// Loads and stores. Those of host memory happen at compile time, and those of device memory become scalar work.
#include <fmt/format.h>

#include <numeric>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/ir/host_code.hpp"

namespace cgc::elaborate::host {
namespace {

/// An index that isn't known at compile time is a choice among this many places at most.
constexpr int64_t most_places = 64;

/// An offset is `first` plus a multiple of `step`.
struct Stride {
    int64_t first = 0;
    int64_t step = 1;
};

Stride stride_of(const ir::ExprPool& exprs, Expr offset) {
    const ir::ExprNode node = exprs[offset];
    const auto [a, b, c] = node.operands;
    if (const std::optional<int64_t> fixed = exprs.as_integer(offset)) return {*fixed, 0};
    if (size_of(node.type) < 8) return {0, exprs.known_multiple(offset)};
    if (node.op == Op::convert && !format::is_floating(exprs.type(a))) return stride_of(exprs, a);
    if (node.op == Op::multiply && exprs.as_integer(b) > 0) return {0, *exprs.as_integer(b)};
    if (node.op != Op::add) return {0, exprs.known_multiple(offset)};
    const Stride left = stride_of(exprs, a), right = stride_of(exprs, b);
    return {left.first + right.first, std::gcd(left.step, right.step)};
}

bool is_constant(const ir::ExprPool& exprs, const Bytes& bytes) {
    return std::ranges::all_of(bytes, [&](const Piece& piece) { return exprs.as_constant(piece.value).has_value(); });
}

}  // namespace

bool Evaluator::is_code(Expr pointer) const {
    const std::optional<HostAddress> address = space_.split(pointer);
    const Symbol* symbol = address && address->object < symbols_.size() ? symbols_[address->object] : nullptr;
    return symbol && (symbol->kind == Symbol::Kind::function || symbol->kind == Symbol::Kind::kernel ||
                      symbol->linker_name.starts_with("_ZTV"));
}

bool Evaluator::is_on_host(Expr pointer) {
    if (const std::optional<HostAddress> address = space_.split(pointer)) return !object_at(address->object).home;
    if (!space_.points_into(memory, pointer)) return false;
    const std::optional<std::array<Expr, 3>> choice = space_.split_choice(pointer);
    return choice && (is_on_host((*choice)[1]) || is_on_host((*choice)[2]));
}

std::vector<uint64_t> Evaluator::offsets_of(const HostAddress& address, uint64_t size) {
    const Object& object = object_at(address.object);
    ir::Interval allowed{0, ir::Wide{object.size} - size};
    if (accessed_member_ && accessed_member_->object == address.object && !exprs_.as_integer(address.offset))
        allowed = allowed.intersect({accessed_member_->bytes.low, accessed_member_->bytes.high + 1 - size});
    const ir::Interval possible = exprs_.range(address.offset).intersect(allowed);
    if (possible.empty())
        fault(fmt::format("this access is out of the bounds of a host object of {} bytes", object.size));
    if (possible.is_point()) return {static_cast<uint64_t>(possible.low)};

    space_.check_known(address.offset);
    const auto is_pointer = [&](const Piece& piece) { return space_.points_into(memory, piece.value); };
    const auto [first, step] = stride_of(exprs_, address.offset);
    const bool is_small = (possible.high - possible.low) / step < most_places;
    if (is_small && std::ranges::any_of(object.contents.read(exprs_, possible.low, possible.high - possible.low + size),
                                        is_pointer))
        builder_.try_unrolling_for(address.offset,
                                   {where(), "a loop is unrolled because it chooses among host pointers"});
    builder_.require_if_reached([&] {
        const Expr within =
            exprs_.binary(Op::subtract, address.offset, exprs_.integer(static_cast<int64_t>(allowed.low)));
        const Expr fits =
            exprs_.binary(Op::less_equal, exprs_.convert(within, ScalarType::u64),
                          exprs_.integer(static_cast<int64_t>(allowed.high - allowed.low), ScalarType::u64));
        builder_.require(fits, where(), [] { return "this access is out of the bounds of its host array"; });
    });
    std::vector<uint64_t> offsets;
    for (ir::Wide at = first + ir::ceil_div(possible.low - first, step) * step; is_small && at <= possible.high;
         at += step)
        offsets.push_back(at);
    // No program means to reach part of a pointer, and the parts of a host address would no longer be seen as one.
    constexpr uint64_t margin = sizeof(uint64_t) - 1;
    const uint64_t start = offsets.empty() ? 0 : offsets.front() - std::min(offsets.front(), margin);
    for (const Piece& piece :
         object.contents.read(exprs_, start, offsets.empty() ? 0 : offsets.back() + size + margin - start)) {
        const uint64_t begin = start + piece.offset, end = begin + sizeof(uint64_t);
        if (is_pointer(piece))
            std::erase_if(offsets, [&](uint64_t at) {
                return (at > begin && at < end) || (at + size > begin && at + size < end);
            });
    }
    return offsets;
}

Expr Evaluator::readable_on_device(Expr pointer) {
    const std::optional<HostAddress> address = space_.split(pointer);
    if (!address || !is_on_host(pointer)) return on_device(pointer);
    const uint64_t size = object_at(address->object).size;
    const Bytes bytes = object_at(address->object).contents.read(exprs_, 0, size);
    if (std::ranges::any_of(bytes, [&](const Piece& piece) { return space_.points_into(memory, piece.value); }))
        builder_.try_unrolling_for(address->offset,
                                   {where(), "a loop is unrolled because it chooses among host pointers"});
    else if (is_constant(exprs_, bytes) && !bytes.empty())
        return note_access(address->object, 0, size, false),
               exprs_.offset(constant_table(size, bytes), address->offset);
    return on_device(pointer);
}

Bytes Evaluator::load(Expr pointer, uint64_t size, ScalarType word) {
    if (!is_on_host(pointer)) return load_from_device(on_device(pointer), size, word);
    const std::optional<HostAddress> address = space_.split(pointer);
    if (!address)
        return on_either_side(*space_.split_choice(pointer), size, [&](Expr side) { return load(side, size, word); });
    const std::vector<uint64_t> offsets = offsets_of(*address, size);
    if (offsets.empty()) return load_from_device(readable_on_device(pointer), size, word);
    // By halves, so that a long table doesn't make a deep expression.
    const auto look_up = [&](const auto& self, llvm::ArrayRef<uint64_t> places) -> Bytes {
        if (places.size() == 1) {
            note_access(address->object, places[0], size, false);
            return object_at(address->object).contents.read(exprs_, places[0], size);
        }
        const size_t half = places.size() / 2;
        const Bytes low = self(self, places.take_front(half));
        return choose(exprs_.binary(Op::less, address->offset, exprs_.integer(places[half])), low,
                      self(self, places.drop_front(half)), size);
    };
    return look_up(look_up, offsets);
}

void Evaluator::store(Expr pointer, uint64_t size, const Bytes& bytes, uint64_t alignment) {
    if (!is_on_host(pointer)) return store_to_device(on_device(pointer), size, bytes, alignment);
    const ScalarType word = unsigned_word(std::min(alignment, size & -size));
    const std::optional<HostAddress> address = space_.split(pointer);
    if (!address) {
        on_either_side(*space_.split_choice(pointer), 0,
                       [&](Expr side) { return store(side, size, bytes, alignment), Bytes(); });
        return;
    }
    const std::vector<uint64_t> offsets = offsets_of(*address, size);
    if (offsets.empty()) return store_to_device(on_device(pointer), size, bytes, alignment);
    if (offsets.size() == 1) {
        note_access(address->object, offsets[0], size, true);
        return space_.change(memory, address->object).contents.write(exprs_, offsets[0], size, bytes);
    }
    for (const uint64_t offset : offsets) {
        const Expr fixed = exprs_.integer(offset);
        const Expr place = exprs_.offset(space_.address_of(address->object), fixed);
        const Expr is_there = exprs_.binary(Op::equal, address->offset, fixed);
        store(place, size, choose(is_there, bytes, load(place, size, word), size), alignment);
    }
}

Bytes Evaluator::load_from_device(Expr pointer, uint64_t size, ScalarType word) {
    ++device_accesses_;
    space_.check_known(pointer);
    note_device_access(pointer, exprs_.integer(size), false);
    builder_.require_if_reached([&] { builder_.require_room(pointer, exprs_.integer(size), where(), "this access"); });
    Value words = builder_.load(pointer, kernels::array_of(type_of(word), size / size_of(word)), where());
    builder_.stabilise(words.leaves);
    Bytes bytes;
    for (const Expr value : words.leaves) bytes.push_back({bytes.size() * size_of(word), value});
    return bytes;
}

void Evaluator::store_to_device(Expr pointer, uint64_t size, Bytes bytes, uint64_t alignment) {
    space_.check_known(pointer);
    // Only a copy can write constant memory, so the builder must see which it is.
    if (const auto choice = builder_.may_be_constant_memory(pointer) ? space_.split_choice(pointer) : std::nullopt) {
        on_either_side(*choice, 0, [&](Expr side) { return store_to_device(side, size, bytes, alignment), Bytes(); });
        return;
    }
    ++device_accesses_;
    note_device_access(pointer, exprs_.integer(size), true);
    const std::optional<ir::BufferOffset> place = exprs_.split(pointer);
    if (place)
        alignment = std::max<uint64_t>(
            alignment, std::min(builder_.buffer_of(pointer)->alignment, exprs_.known_multiple(place->offset)));
    // Host code may load a pointer again from its own memory, and follow it.
    const ir::Buffer* buffer = builder_.buffer_of(pointer);
    const bool is_hosts = !place || moved_.contains(place->buffer) || plans_.follows_stored_pointers;
    const bool outlives_launch =
        buffer && (buffer->kind == ir::BufferKind::state || buffer->kind == ir::BufferKind::argument);
    for (Piece& piece : bytes) {
        if (is_code(piece.value)) continue;
        if (is_hosts) {
            if (space_.points_into(memory, piece.value)) piece.value = on_device(piece.value);
        } else {
            piece.value =
                for_kernel({type_of(exprs_.type(piece.value)), {space_.follow_move(memory, piece.value)}}).expr();
            note_stored(*place, piece);
        }
        const ir::Buffer* kept = outlives_launch ? builder_.buffer_of(piece.value) : nullptr;
        if (kept && ir::is_allocation(*kept))
            warn(where(), fmt::format("this keeps a pointer to '{}' after the launch, but host code's allocations last "
                                      "for one; use a 'state' array",
                                      kept->name));
    }
    // Each scalar keeps its type where it is aligned, so that a pointer is still seen to be one.
    Type record{
        .kind = Type::Kind::record, .size = size, .alignment = static_cast<uint32_t>(std::min<uint64_t>(alignment, 8))};
    Value value;
    for (uint64_t at = 0; at < size; at += record.fields.back().type->size) {
        const auto next = std::ranges::lower_bound(bytes, at, {}, &Piece::offset);
        const bool starts = next != bytes.end() && next->offset == at;
        const uint64_t room =
            starts ? size_of(exprs_.type(next->value)) : (next == bytes.end() ? size : next->offset) - at;
        const uint64_t aligned = at == 0 ? record.alignment : std::min<uint64_t>(record.alignment, at & -at);
        const ScalarType type =
            starts && room <= aligned ? exprs_.type(next->value) : unsigned_word(std::min(room, aligned));
        record.fields.push_back({"", static_cast<uint32_t>(at), type_of(type)});
        value.leaves.push_back(as_scalar(exprs_, slice(exprs_, bytes, at, size_of(type)), type));
        space_.check_known(value.leaves.back());
    }
    value.type = std::make_shared<const Type>(std::move(record));
    writer_.check_writable({kernels::pointer_to(value.type), {pointer}});
    builder_.require_if_reached([&] { builder_.require_room(pointer, exprs_.integer(size), where(), "this access"); });
    builder_.store(pointer, value, where());
}

Value Evaluator::load(Expr pointer, const TypeRef& type) {
    Value value{type};
    for (const kernels::Leaf& leaf : kernels::leaves(*type)) {
        const Bytes bytes = load(exprs_.offset(pointer, exprs_.integer(leaf.offset)), size_of(leaf.type), leaf.type);
        value.leaves.push_back(stable(as_scalar(exprs_, bytes, leaf.type)));
    }
    return value;
}

Value Evaluator::for_kernel(Value value) {
    for (Expr& leaf : value.leaves) {
        space_.check_known(leaf);
        if (!space_.points_into(memory, leaf)) continue;
        // A struct may well hold a pointer that only the host follows.
        const auto is_shared = [&](Expr constant) {
            const std::optional<HostAddress> address = space_.split(constant);
            const Object* object = address ? space_.find(memory, address->object) : nullptr;
            return object && (object->kind == Object::Kind::pinned || registered_.contains(address->object));
        };
        if (is_pointer(is_array(*value.type) ? *value.type->element : *value.type) ||
            std::ranges::any_of(exprs_.find(leaf, Op::constant), is_shared))
            leaf = on_device(leaf);
    }
    return value;
}

}  // namespace cgc::elaborate::host
