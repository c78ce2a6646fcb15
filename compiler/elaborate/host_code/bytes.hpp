// The host's values and memory, as the scalars that were stored there. Nothing is cut into bytes until it must be, so
// a `dim3` that is passed as a 64-bit integer still has a constant `y` beside an `x` that only the launch knows.
#pragma once

#include <boost/container/small_vector.hpp>

#include "compiler/elaborate/value.hpp"

namespace cgc::elaborate::host {

struct Piece {
    uint64_t offset = 0;
    Expr value;

    bool operator==(const Piece&) const = default;
};

/// In order, and not overlapping. What lies between is zero.
using Bytes = boost::container::small_vector<Piece, 1>;

/// Where a scalar is.
struct Span {
    uint64_t offset = 0;
    ScalarType type = ScalarType::u8;

    uint64_t end() const { return offset + format::size_of(type); }
};

ScalarType unsigned_word(uint64_t bytes);
void append(Bytes& to, const Bytes& bytes, uint64_t offset);
/// The bytes from `offset` to `offset + size`, counted from there.
Bytes slice(ir::ExprPool& exprs, std::span<const Piece> bytes, uint64_t offset, uint64_t size);
inline Bytes slice(ir::ExprPool& exprs, const Bytes& bytes, uint64_t offset, uint64_t size) {
    return slice(exprs, std::span(bytes.data(), bytes.size()), offset, size);
}
/// The first bytes as one scalar.
Expr as_scalar(ir::ExprPool& exprs, const Bytes& bytes, ScalarType type);

/// An object's bytes. Copies share the pages that neither changes.
class Contents {
public:
    Bytes read(ir::ExprPool& exprs, uint64_t offset, uint64_t size) const;
    Expr read(ir::ExprPool& exprs, Span span) const;
    void write(ir::ExprPool& exprs, uint64_t offset, uint64_t size, const Bytes& bytes);
    void write(ir::ExprPool& exprs, uint64_t offset, Expr value);
    /// Where `other` has other values, with the types that they have there.
    std::vector<Span> differences(ir::ExprPool& exprs, const Contents& other) const;

private:
    using Page = std::vector<Piece>;

    std::map<uint64_t, std::shared_ptr<Page>> pages_;
};

}  // namespace cgc::elaborate::host
