#include "compiler/elaborate/host_code/bytes.hpp"

#include <algorithm>
#include <bit>

namespace cgc::elaborate::host {
namespace {

constexpr uint64_t page_bytes = 2048;

Span span_of(const ir::ExprPool& exprs, const Piece& piece) { return {piece.offset, exprs.type(piece.value)}; }

/// The same bits as another type of the same size.
Expr reinterpret(ir::ExprPool& exprs, Expr value, ScalarType type) {
    if (exprs.type(value) == type) return value;
    if (!format::is_floating(exprs.type(value)) && !format::is_floating(type)) return exprs.convert(value, type);
    const ir::ExprNode node = exprs[value];
    return node.op == Op::bitcast ? reinterpret(exprs, node.operands[0], type) : exprs.bitcast(value, type);
}

Expr bits_of(ir::ExprPool& exprs, Expr value) {
    return reinterpret(exprs, value, unsigned_word(format::size_of(exprs.type(value))));
}

/// The pieces that have a byte from `begin` to `end`.
template <class Pieces>
auto overlapping(const ir::ExprPool& exprs, Pieces& pieces, uint64_t begin, uint64_t end) {
    auto first = std::ranges::lower_bound(pieces, begin, {}, &Piece::offset);
    if (first != pieces.begin() && span_of(exprs, first[-1]).end() > begin) --first;
    return std::ranges::subrange(first, std::ranges::lower_bound(first, pieces.end(), end, {}, &Piece::offset));
}

}  // namespace

void append(Bytes& to, const Bytes& bytes, uint64_t offset) {
    for (const Piece& piece : bytes) to.push_back({offset + piece.offset, piece.value});
}

ScalarType unsigned_word(uint64_t bytes) {
    return bytes >= 8 ? ScalarType::u64 : bytes >= 4 ? ScalarType::u32 : bytes >= 2 ? ScalarType::u16 : ScalarType::u8;
}

Bytes slice(ir::ExprPool& exprs, std::span<const Piece> bytes, uint64_t offset, uint64_t size) {
    Bytes result;
    if (size == 0) return result;
    for (const Piece& piece : overlapping(exprs, bytes, offset, offset + size)) {
        const uint64_t begin = std::max(offset, piece.offset),
                       end = std::min(offset + size, span_of(exprs, piece).end());
        if (begin == piece.offset && end == span_of(exprs, piece).end()) {
            result.push_back({begin - offset, piece.value});
            continue;
        }
        for (uint64_t at = begin; at < end; at += std::bit_floor(end - at)) {
            const Expr shifted = exprs.binary(Op::shift_right, bits_of(exprs, piece.value),
                                              exprs.integer(8 * (at - piece.offset), ScalarType::i32));
            result.push_back({at - offset, exprs.convert(shifted, unsigned_word(end - at))});
        }
    }
    return result;
}

Expr as_scalar(ir::ExprPool& exprs, const Bytes& bytes, ScalarType type) {
    const int size = format::size_of(type);
    if (bytes.size() == 1 && bytes[0].offset == 0 && format::size_of(exprs.type(bytes[0].value)) == size)
        return reinterpret(exprs, bytes[0].value, type);
    const ScalarType word = unsigned_word(size);
    Expr whole = exprs.integer(0, word);
    for (const Piece& piece : slice(exprs, bytes, 0, size)) {
        const Expr part = exprs.binary(Op::shift_left, exprs.convert(bits_of(exprs, piece.value), word),
                                       exprs.integer(8 * piece.offset, ScalarType::i32));
        whole = exprs.binary(Op::bit_or, whole, part);
    }
    return reinterpret(exprs, whole, type);
}

Bytes Contents::read(ir::ExprPool& exprs, uint64_t offset, uint64_t size) const {
    Bytes result;
    for (auto page = pages_.lower_bound(offset / page_bytes);
         page != pages_.end() && page->first * page_bytes < offset + size; ++page)
        append(result, slice(exprs, std::span<const Piece>(*page->second), offset, size), 0);
    return result;
}

Expr Contents::read(ir::ExprPool& exprs, Span span) const {
    return as_scalar(exprs, read(exprs, span.offset, format::size_of(span.type)), span.type);
}

void Contents::write(ir::ExprPool& exprs, uint64_t offset, uint64_t size, const Bytes& bytes) {
    for (uint64_t begin = offset, end = 0; begin < offset + size; begin = end) {
        const uint64_t index = begin / page_bytes;
        end = std::min(offset + size, (index + 1) * page_bytes);
        const Bytes added = slice(exprs, bytes, begin - offset, end - begin);
        if (added.empty() && !pages_.contains(index)) continue;
        std::shared_ptr<Page>& page = pages_[index];
        if (page.use_count() != 1) page = page ? std::make_shared<Page>(*page) : std::make_shared<Page>();

        const auto old = overlapping(exprs, *page, begin, end);
        const std::span<const Piece> replaced(old.begin(), old.end());
        Bytes pieces;
        if (!old.empty() && old.front().offset < begin) append(pieces, slice(exprs, replaced, 0, begin), 0);
        append(pieces, added, begin);
        append(pieces, slice(exprs, replaced, end, sizeof(uint64_t)), end);
        if (pieces.size() == old.size()) {
            std::ranges::copy(pieces, old.begin());
        } else {
            page->insert(page->erase(old.begin(), old.end()), pieces.begin(), pieces.end());
        }
    }
}

void Contents::write(ir::ExprPool& exprs, uint64_t offset, Expr value) {
    write(exprs, offset, format::size_of(exprs.type(value)), {{0, value}});
}

std::vector<Span> Contents::differences(ir::ExprPool& exprs, const Contents& other) const {
    std::multimap<uint64_t, Span> by_offset;
    for (const auto& [one, two] : {std::pair{&other, this}, std::pair{this, &other}}) {
        for (const auto& [index, page] : one->pages_) {
            const auto same = two->pages_.find(index);
            if (same != two->pages_.end() && same->second == page) continue;
            for (const Piece& piece : *page) {
                if (two->read(exprs, span_of(exprs, piece)) != piece.value)
                    by_offset.emplace(piece.offset, span_of(exprs, piece));
            }
        }
    }

    // Where the two have scalars of different sizes, it takes words that fit both.
    std::vector<Span> result;
    for (auto next = by_offset.begin(); next != by_offset.end();) {
        const Span first = next->second;
        uint64_t end = first.end(), edges = 0;
        for (; next != by_offset.end() && next->first < end; ++next) {
            end = std::max(end, next->second.end());
            edges |= (next->first - first.offset) | (next->second.end() - first.offset);
        }
        const uint64_t word = edges & -edges;
        for (uint64_t at = first.offset; at < end; at += word) {
            const Span span{at, first.offset + word == end ? first.type : unsigned_word(word)};
            if (read(exprs, span) != other.read(exprs, span)) result.push_back(span);
        }
    }
    return result;
}

}  // namespace cgc::elaborate::host
