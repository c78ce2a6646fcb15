// `memcpy`, `memset` and CUDA's forms of them, between any two kinds of memory.
#include <fmt/format.h>

#include <cstring>

#include "compiler/elaborate/element_kernels.hpp"
#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/program.hpp"

namespace cgc::elaborate::host {
namespace {

/// A copy to the host of up to this many bytes gives device values. A larger one moves its destination to the device.
constexpr int64_t largest_download = 256;
/// Up to this many scalars go to the device as scalar work, and more from a table.
constexpr size_t most_stores = 32;
constexpr uint64_t largest_table = 4 << 20;

constexpr const char* rows_kernel = R"(({0}* cgc_to, long cgc_to_pitch, {1}, long cgc_width, long cgc_count) {{
    {2} {{ long cgc_y = cgc_e / cgc_width, cgc_x = cgc_e % cgc_width; cgc_to[cgc_y * cgc_to_pitch + cgc_x] = {3}; }} }})";

Value pointer_to(ScalarType word, Expr address) { return {kernels::pointer_to(type_of(word)), {address}}; }

Expr repeated(ir::ExprPool& exprs, Expr byte, ScalarType word) {
    const ScalarType bits = unsigned_word(size_of(word));
    const Expr wide = exprs.convert(exprs.convert(byte, ScalarType::u8), bits);
    return as_scalar(exprs, {{0, exprs.binary(Op::multiply, wide, exprs.integer(0x0101010101010101, bits))}}, word);
}

}  // namespace

ScalarType Evaluator::word_for(std::initializer_list<Expr> pointers, std::initializer_list<Expr> counts,
                               uint64_t alignment) {
    // The source's types vouch for pointers that the device chooses.
    const std::optional<ScalarType> written =
        alignment == 0 || (hint().word && size_of(*hint().word) == size_of(unsigned_word(alignment)))
            ? hint().word
            : unsigned_word(alignment);
    const ir::Buffer* first = builder_.buffer_of(*pointers.begin());
    const ScalarType word = written ? *written : unsigned_word(first ? first->element_size & -first->element_size : 1);
    uint32_t size = size_of(word);
    for (const Expr count : counts) size = std::min(size, exprs_.known_multiple(count));
    for (const Expr pointer : pointers) {
        const std::optional<ir::BufferOffset> place = exprs_.split(pointer);
        if (place)
            size = std::min({size, builder_.buffer_of(pointer)->alignment, exprs_.known_multiple(place->offset)});
        if (!place && alignment == 0) size = std::min(size, hint().alignment);
    }
    return static_cast<int>(size) == size_of(word) ? word : unsigned_word(size);
}

/// Undoes the multiplication in `n * sizeof(float)`, so that the analysis sees `n`.
Expr Evaluator::count_of(Expr bytes, ScalarType word) {
    const ir::ExprNode node = exprs_[bytes];
    if (node.op == Op::convert && size_of(exprs_.type(node.operands[0])) == size_of(node.type) &&
        size_of(node.type) == 8 && !format::is_floating(exprs_.type(node.operands[0])))
        return count_of(node.operands[0], word);
    const std::optional<int64_t> factor = node.op == Op::multiply ? exprs_.as_integer(node.operands[1]) : std::nullopt;
    if (factor && *factor % size_of(word) == 0 && size_of(node.type) == 8)
        return exprs_.binary(Op::multiply, exprs_.convert(node.operands[0], ScalarType::i64),
                             exprs_.integer(*factor / size_of(word)));
    return exprs_.binary(Op::divide, exprs_.convert(bytes, ScalarType::i64), exprs_.integer(size_of(word)));
}

Expr Evaluator::constant_table(uint64_t size, const Bytes& bytes) {
    if (size > largest_table)
        reject(where(),
               "the host code makes more than 4 MiB of data for the device; prepare it outside the graph, and pass it "
               "as an array");
    std::vector<uint64_t> words(ir::ceil_div(size, sizeof(uint64_t)));
    for (const Piece& piece : bytes) {
        if (const std::optional<format::Scalar> value = exprs_.as_constant(piece.value))
            std::memcpy(reinterpret_cast<char*>(words.data()) + piece.offset, &value->bits, size_of(value->type));
    }
    Module& module = writer_.module();
    std::string& name = module.tables[words];
    if (name.empty()) {
        name = fmt::format("cgc_table_{}", module.tables.size());
        module.unit->add(
            {{fmt::format("__device__ const unsigned long long {}[] = {{{:#x}}};\n", name, fmt::join(words, ",\n")),
              where()}});
    }
    return builder_.variable_address(module.index, *module.unit->find_variable(name), where());
}

void Evaluator::upload(Expr to, uint64_t size, const Bytes& bytes, ScalarType word) {
    const Expr count = exprs_.integer(size / size_of(word));
    note_device_access(to, exprs_.integer(size), true);
    if (size / size_of(word) <= most_stores) return store_to_device(to, size, bytes, size_of(word));
    const Expr first = as_scalar(exprs_, bytes, word);
    bool is_uniform = bytes.empty() || (bytes.size() * size_of(word) == size && !space_.is_unknown(first) &&
                                        !space_.points_into(memory, first));
    for (size_t i = 0; is_uniform && i < bytes.size(); ++i)
        is_uniform = bytes[i] == Piece{i * size_of(word), bytes[0].value};
    if (is_uniform) return writer_.write_fill(pointer_to(word, to), {type_of(word), {first}}, count);

    // What is known later is stored over the table's copy, a run at a time.
    const auto is_late = [&](const Piece& piece) {
        return !exprs_.as_constant(piece.value) || space_.points_into(memory, piece.value);
    };
    if (2 * std::ranges::count_if(bytes, is_late) * sizeof(uint64_t) > size)
        return store_to_device(to, size, bytes, size_of(word));
    writer_.write_copy(pointer_to(word, to), pointer_to(word, constant_table(size, bytes)), count);
    for (const Piece& piece : bytes) {
        if (!is_late(piece)) continue;
        const uint64_t alignment = piece.offset | size_of(word);
        store_to_device(exprs_.offset(to, exprs_.integer(piece.offset)), size_of(exprs_.type(piece.value)),
                        {{0, piece.value}}, alignment & -alignment);
    }
}

void Evaluator::copy(Expr to, Expr from, Expr bytes, uint64_t alignment) {
    const std::optional<int64_t> size = exprs_.as_integer(bytes);
    if (size == 0) return;
    for (const Expr value : {to, from, bytes}) space_.check_known(value);
    if (size && is_on_host(from)) {
        const ScalarType word =
            is_on_host(to) ? unsigned_word(std::min<uint64_t>(std::max<uint64_t>(alignment, 1), *size & -*size))
                           : word_for({on_device(to)}, {bytes}, alignment);
        const Bytes values = load(from, *size, word);
        return is_on_host(to) ? store(to, *size, values, size_of(word)) : upload(on_device(to), *size, values, word);
    }
    if (is_on_host(to) || is_on_host(from))
        builder_.try_unrolling_for(
            bytes, {where(), "a loop is unrolled because the size of a copy of host memory depends on it"});
    from = readable_on_device(from);
    if (size && *size <= largest_download && is_on_host(to)) {
        const ScalarType word = word_for({from}, {bytes}, alignment);
        return store(to, *size, load_from_device(from, *size, word), size_of(word));
    }
    // What is about to be overwritten needn't be uploaded first.
    const std::optional<HostAddress> address = space_.split(to);
    if (address && size && exprs_.as_integer(address->offset) && is_on_host(to)) store(to, *size, {}, 1);
    to = on_device(to);
    if (to == from) return;
    note_device_access(from, bytes, false);
    note_device_access(to, bytes, true);
    if (exprs_.known(bytes) == Known::device)
        return transfer_rows({to, bytes}, Rows{from, bytes}, {}, bytes, exprs_.integer(1));
    const ScalarType word = word_for({to, from}, {bytes}, alignment);
    writer_.write_copy(pointer_to(word, to), pointer_to(word, from), count_of(bytes, word));
}

void Evaluator::move(Expr to, Expr from, Expr bytes, uint64_t alignment) {
    const std::optional<int64_t> size = exprs_.as_integer(bytes);
    if (size == 0 || (size && (is_on_host(to) || is_on_host(from)))) return copy(to, from, bytes, alignment);
    const std::optional<HostAddress> a = space_.split(to), b = space_.split(from);
    if (a && b && a->object != b->object) return copy(to, from, bytes, alignment);
    if (is_on_host(to) || is_on_host(from))
        builder_.try_unrolling_for(
            bytes, {where(), "a loop is unrolled because the size of a copy of host memory depends on it"});
    to = on_device(to);
    from = on_device(from);
    const ScalarType word = word_for({to, from}, {bytes}, alignment);
    if (size && static_cast<size_t>(*size / size_of(word)) <= most_stores)
        return store_to_device(to, *size, load_from_device(from, *size, word), size_of(word));
    const ir::Buffer *target = builder_.buffer_of(to), *source = builder_.buffer_of(from);
    if (target && source && target != source) return copy(to, from, bytes, alignment);

    const ir::Buffer* either = target ? target : source;
    const Expr between =
        allocate_on_device(!size && either ? exprs_.integer(either->bytes) : bytes, {"staging", word}, true);
    copy(between, from, bytes, alignment);
    copy(to, between, bytes, alignment);
}

void Evaluator::fill(Expr to, Expr byte, Expr bytes) {
    const std::optional<int64_t> size = exprs_.as_integer(bytes);
    if (size == 0) return;
    for (const Expr value : {to, byte, bytes}) space_.check_known(value);
    if (size && is_on_host(to)) {
        const ScalarType word = *size % 4 == 0 ? ScalarType::u32 : ScalarType::u8;
        const Expr pattern = repeated(exprs_, byte, word);
        Bytes values;
        for (uint64_t at = 0; exprs_.as_integer(pattern) != 0 && at < std::min<uint64_t>(*size, largest_object);
             at += size_of(word))
            values.push_back({at, pattern});
        return store(to, *size, values, 1);
    }
    to = on_device(to);
    note_device_access(to, bytes, true);
    if (exprs_.known(bytes) == Known::device)
        return transfer_rows({to, bytes}, std::nullopt, byte, bytes, exprs_.integer(1));
    const ScalarType word = word_for({to}, {bytes});
    writer_.write_fill(pointer_to(word, to), {type_of(word), {repeated(exprs_, byte, word)}}, count_of(bytes, word));
}

void Evaluator::transfer_rows(Rows to, std::optional<Rows> from, Expr byte, Expr width, Expr height) {
    const auto wide = [&](Expr value) { return exprs_.convert(value, ScalarType::i64); };
    const auto is_dense = [&](const Rows& rows) {
        return wide(rows.pitch) == wide(width) || exprs_.as_integer(height) == 1;
    };
    const Expr bytes = exprs_.binary(Op::multiply, wide(width), wide(height));
    if (is_dense(to) && (!from || is_dense(*from)) && exprs_.known(bytes) != Known::device)
        return from ? copy(to.pointer, from->pointer, bytes) : fill(to.pointer, byte, bytes);

    if (from) from->pointer = readable_on_device(from->pointer);
    to.pointer = on_device(to.pointer);
    const Rows other = from.value_or(to);
    note_device_access(to.pointer, exprs_.binary(Op::multiply, wide(height), wide(to.pitch)), true);
    const ScalarType word = word_for({to.pointer, other.pointer}, {to.pitch, other.pitch, width});
    writer_.check_writable(pointer_to(word, to.pointer));
    if (const ir::Buffer* buffer = builder_.buffer_of(to.pointer); buffer && buffer->is_constant_memory)
        reject(where(), "a copy to constant memory must be of one run of bytes, whose size is known at launch");
    for (const Rows& rows : {to, other}) {
        const Expr last_row =
            exprs_.binary(Op::multiply, exprs_.binary(Op::subtract, wide(height), exprs_.integer(1)), wide(rows.pitch));
        const Expr is_empty = exprs_.binary(Op::equal, bytes, exprs_.integer(0));
        builder_.require_room(rows.pointer,
                              exprs_.select(is_empty, bytes, exprs_.binary(Op::add, last_row, wide(width))), where(),
                              "this transfer");
    }
    const Expr count = exprs_.binary(Op::multiply, count_of(width, word), wide(height));
    const std::string_view type = format::spelling(word);
    const std::string code =
        fmt::format(rows_kernel, type,
                    fmt::format(fmt::runtime(from ? "const {}* cgc_from, long cgc_from_pitch" : "{} cgc_value"), type),
                    for_each_element(exprs_.known(count) == Known::device),
                    from ? "cgc_from[cgc_y * cgc_from_pitch + cgc_x]" : "cgc_value");
    std::vector<Expr> arguments{to.pointer, count_of(to.pitch, word),
                                from ? from->pointer : repeated(exprs_, byte, word)};
    if (from) arguments.push_back(count_of(from->pitch, word));
    arguments.insert(arguments.end(), {count_of(width, word), count});
    launch_generated(from ? "copy" : "fill", code, std::move(arguments), blocks_for_elements(builder_, count, where()),
                     element_threads);
}

}  // namespace cgc::elaborate::host
