// `copy` and `fill`: memcpy and memset nodes where CUDA's can do the job, and kernels elsewhere.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

ScalarType word_of(uint64_t bytes) {
    return bytes >= 4 ? ScalarType::u32 : bytes == 2 ? ScalarType::u16 : ScalarType::u8;
}

/// The word that a memset repeats to make `value`, if there is one.
std::optional<Expr> memset_pattern(ir::ExprPool& exprs, const Value& value) {
    const ScalarType word = word_of(value.type->alignment);
    const auto is_zero = [&](Expr leaf) { return exprs.as_constant(leaf) && exprs.as_constant(leaf)->bits == 0; };
    if (std::ranges::all_of(value.leaves, is_zero)) return exprs.integer(0, word);
    if (!is_scalar(*value.type) || value.type->size > 4 || known(exprs, value) == Known::device) return std::nullopt;
    return format::is_floating(value.type->scalar) ? exprs.bitcast(value.expr(), word)
                                                   : exprs.convert(value.expr(), word);
}

}  // namespace

Value Elaborator::transfer_pointer(const Node& argument) {
    const Place given = place(argument);
    const bool is_element = !is_pointer(*given.type) && variables().is_in_memory(given);
    Value pointer = is_element ? variables().address(given, range(argument)) : variables().read(given, range(argument));
    if (!is_pointer(*pointer.type) || pointer.type->element->size == 0)
        reject(range(argument),
               fmt::format("this is '{}', not an array or a pointer to an element", pointer.type->spelling));
    if (is_element && !pointer.shape.length) pointer.shape.length = exprs_.integer(1);
    return for_device(std::move(pointer));
}

void Elaborator::check_count(Expr count, const Type& element, SourceRange where) {
    builder_.need(count, Known::launch, where, "a count");
    // No buffer is this large, and the count in bytes can't wrap.
    const Expr most = exprs_.integer((int64_t{1} << 48) / static_cast<int64_t>(element.size));
    builder_.require(exprs_.binary(Op::less_equal, exprs_.integer(0), count), where,
                     [] { return "this count is negative"; });
    builder_.require(exprs_.binary(Op::less_equal, count, most), where, [] { return "this count is too large"; });
}

Expr Elaborator::transfer_count(const syntax::Call& call, std::initializer_list<const Value*> arrays) {
    if (call.arguments.size() > 2) {
        const Node& written = call.arguments.back();
        const Expr count = index(written, "a count");
        check_count(count, *(*arrays.begin())->type->element, range(written));
        return count;
    }
    std::optional<Expr> count;
    for (const Value* array : arrays) {
        if (!array->shape.length) continue;
        const Expr whole = exprs_.binary(Op::multiply, *array->shape.length, product(exprs_, array->shape.row));
        builder_.require(exprs_.binary(Op::equal, count.value_or(whole), whole), range(call.whole), [&] {
            const std::optional<int64_t> to = exprs_.as_integer(*count), from = exprs_.as_integer(whole);
            return fmt::format("the arrays have different sizes{}, so 'copy' needs a count",
                               to && from ? fmt::format(" ({} and {} elements)", *to, *from) : "");
        });
        count = whole;
    }
    if (!count)
        reject(range(call.whole), fmt::format("'{}' needs a count, since a pointer has no extent", call.callee.text));
    return *count;
}

void Elaborator::copy(const syntax::Call& call) {
    check_argument_count(call, 2, 3);
    const Node &destination = call.arguments[0], &source = call.arguments[1];
    const Value to = transfer_pointer(destination), from = transfer_pointer(source);
    const Type& element = *to.type->element;
    if (!same_type(element, *from.type->element))
        reject(range(source), fmt::format("can't copy elements of '{}' to elements of '{}'",
                                          from.type->element->spelling, element.spelling));
    variables().check_writable(to, range(destination));
    const Expr count = transfer_count(call, {&to, &from});
    check_copy(to, from, count, {range(destination), range(source), range(call.whole)});
    emit_copy(to, from, count, range(call.whole));
}

/// The ranges are those of the destination, the source and the whole.
void Elaborator::check_copy(const Value& to, const Value& from, Expr count, const std::array<SourceRange, 3>& ranges) {
    const Expr bytes = exprs_.binary(Op::multiply, count, exprs_.integer(to.type->element->size));
    builder_.require_room(to.expr(), bytes, ranges[0], "the copy");
    builder_.require_room(from.expr(), bytes, ranges[1], "the copy");

    const std::optional<ir::BufferOffset> a = exprs_.split(to.expr()), b = exprs_.split(from.expr());
    if (a && b && a->buffer == b->buffer) {
        const Expr gap = exprs_.binary(Op::subtract, a->offset, b->offset);
        const Expr distance = exprs_.binary(Op::max, gap, exprs_.unary(Op::negate, gap));
        builder_.require(exprs_.binary(Op::less_equal, bytes, distance), ranges[2],
                         [] { return "the source and the destination of this copy overlap"; });
    }
}

void Elaborator::write_copy(const Value& to, const Value& from, Expr count) {
    const SourceRange where = builder_.origin.range;
    check_writable(to);
    check_count(count, *to.type->element, where);
    check_copy(to, from, count, {where, where, where});
    emit_copy(to, from, count, where);
}

void Elaborator::write_fill(const Value& to, const Value& value, Expr count) {
    const SourceRange where = builder_.origin.range;
    check_writable(to);
    check_count(count, *value.type, where);
    builder_.require_room(to.expr(), exprs_.binary(Op::multiply, count, exprs_.integer(value.type->size)), where,
                          "the fill");
    emit_fill(to, value, count, where);
}

/// A kernel can be fused and overlapped with its neighbours, which a memcpy or memset node can't.
bool Elaborator::suits_kernel(const Value& pointer) {
    const ir::Buffer* buffer = builder_.buffer_of(pointer.expr());
    if (request_.level < 2 || !buffer || pointer.type->element->size > 16) return false;
    // After a cast the elements may be misaligned, which only a kernel minds.
    const uint32_t alignment = pointer.type->element->alignment;
    if (alignment > std::min(buffer->alignment, exprs_.known_multiple(exprs_.split(pointer.expr())->offset)))
        return false;
    if (buffer->kind == ir::BufferKind::argument) return !builder_.graph.parameters[buffer->index].declaration.host;
    return buffer->kind == ir::BufferKind::temporary || buffer->kind == ir::BufferKind::state;
}

void Elaborator::emit_copy(const Value& to, const Value& from, Expr count, SourceRange where) {
    if (exprs_.as_integer(count) == 0) return;
    const Type& element = *to.type->element;
    const Expr bytes = exprs_.binary(Op::multiply, count, exprs_.integer(element.size));
    if (known(exprs_, to) != Known::device && known(exprs_, from) != Known::device &&
        !(suits_kernel(to) && suits_kernel(from))) {
        // CUDA checks a node even in a branch that isn't taken.
        return builder_.emit(
            ir::Copy{to.expr(), from.expr(), exprs_.select(builder_.position.path, bytes, exprs_.integer(0))}, "copy");
    }
    const ir::Buffer* buffer = builder_.buffer_of(to.expr());
    if (!buffer || !buffer->is_constant_memory) return launch_transfer("copy", {to, from}, count, where);
    const Value staging = stage(to, where);
    emit_copy(staging, from, count, where);
    emit_copy(to, staging, count, where);
}

Value Elaborator::stage(const Value& to, SourceRange where) {
    builder_.need(to.expr(), Known::launch, where, "a place in constant memory");
    const TypeRef& element = to.type->element;
    const TypeRef room = kernels::array_of(element, builder_.buffer_of(to.expr())->bytes / element->size);
    return {to.type, {builder_.add_temporary("staging", *room, where, builder_.position.region->id)}};
}

void Elaborator::fill(const syntax::Call& call) {
    check_argument_count(call, 2, 3);
    const Node &destination = call.arguments[0], &filler = call.arguments[1];
    const Value to = transfer_pointer(destination);
    variables().check_writable(to, range(destination));
    const Value value = for_device(initialise(filler, to.type->element, Conversion::implicit));
    const Expr count = transfer_count(call, {&to});
    builder_.require_room(to.expr(), exprs_.binary(Op::multiply, count, exprs_.integer(value.type->size)),
                          range(destination), "the fill");
    emit_fill(to, value, count, range(call.whole));
}

void Elaborator::emit_fill(const Value& to, const Value& value, Expr count, SourceRange where) {
    const std::optional<int64_t> elements = exprs_.as_integer(count);
    if (elements == 0) return;
    // A memset can't be emptied for the launches that skip it, so it must be valid in those too.
    const Expr bytes = exprs_.binary(Op::multiply, count, exprs_.integer(value.type->size));
    const bool is_always_valid =
        builder_.position.path == builder_.always || builder_.has_room(to.expr(), bytes) == builder_.always;
    const std::optional<Expr> pattern = memset_pattern(exprs_, value);
    if (pattern && elements && known(exprs_, to) != Known::device && is_always_valid && !suits_kernel(to)) {
        const uint64_t words = *elements * value.type->size / format::size_of(exprs_.type(*pattern));
        return builder_.emit(ir::Fill{to.expr(), *pattern, words}, "fill");
    }
    const ir::Buffer* buffer = builder_.buffer_of(to.expr());
    if (!buffer || !buffer->is_constant_memory) return launch_transfer("fill", {to, value}, count, where);
    const Value staging = stage(to, where);
    emit_fill(staging, value, count, where);
    emit_copy(to, staging, count, where);
}

}  // namespace cgc::elaborate
