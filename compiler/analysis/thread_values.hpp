// Integer arithmetic for a whole box of threads at once. A value is an affine form in the threads' coordinates, plus
// perhaps some *data*, which only the running kernel knows:
//
//     x + (left ? -1 : 1)       is  x + data, where data is one of {-1, 1}
//
// Where an operation would differ within the box, as `min(x, 99)` does, it asks for the box to be cut.
#pragma once

#include <boost/container_hash/hash.hpp>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/ir/box.hpp"
#include "compiler/ir/expr.hpp"
#include "compiler/kernels/effects/summary.hpp"

namespace cgc::analysis {

/// Equal to the kernel's value, modulo 2 to its bits.
struct ThreadValue {
    /// After the coordinates come threadIdx and blockIdx, which only make a coordinate together.
    static constexpr int first_thread_index = ir::axis_count, first_block_index = 2 * ir::axis_count;

    int64_t constant = 0;
    std::array<int64_t, size_t{3} * ir::axis_count> factors{};
    std::optional<ir::BufferId> buffer;  ///< Whose address is added.
    uint32_t data = 0;                   ///< Unless 0, names the way in which the data is worked out.
    std::vector<int64_t> choices;        ///< All that the data may be; empty if it may be anything.
    bool is_loaded = false;              ///< The data may come from memory.
    bool data_moves = false;             ///< The data may depend on where the thread is.

    bool has_factors() const { return factors != decltype(factors){}; }
    bool moves() const { return data_moves || has_factors(); }
    bool is_constant() const { return data == 0 && !buffer && !has_factors(); }
    bool is_bounded() const { return data == 0 || !choices.empty(); }
};

/// What must be done before an operation can be followed.
struct Refinement {
    enum class Kind { cut, factorise };

    Kind kind = Kind::cut;
    int coordinate = 0;
    int64_t at = 0;  ///< The first value beyond the cut; or the radix of the lower of two new coordinates.
};

class ThreadArithmetic {
public:
    /// One index of the launch: its block's extent, the grid's, and blockIdx * blockDim + threadIdx.
    struct Index {
        int64_t threads = 1;
        int64_t blocks = 1;
        ThreadValue global;
    };

    std::array<Index, ir::axis_count> indices;
    ir::Box box;
    bool may_factorise = false;
    /// Once this is set, results mean nothing.
    std::optional<Refinement> refinement;

    /// A number that is equal for equal lists, and never 0.
    uint32_t name_of_list(std::vector<int64_t> parts);
    uint32_t name(const ThreadValue& value);

    /// Data that isn't followed. `kind` tells different operations apart.
    ThreadValue opaque(int64_t kind, int bits, const ThreadValue& a = {}, const ThreadValue& b = {});
    /// For an operation with two operands of `bits`, or one.
    ThreadValue apply(kernels::TermOp op, int bits, const ThreadValue& a, const ThreadValue& b);
    /// `truth` isn't a constant.
    ThreadValue select(int bits, const ThreadValue& truth, ThreadValue if_true, ThreadValue if_false);
    /// The same value, in a form that needs no wrapping.
    ThreadValue exact(const ThreadValue& value, int bits, bool is_signed);
    ThreadValue scaled(ThreadValue value, int64_t factor);
    ThreadValue sum(const ThreadValue& a, const ThreadValue& b);
    /// All that the value may be, if that is a short list.
    std::vector<int64_t> listed(const ThreadValue& value) const;
    /// Data that is one of `results`, and is worked out from `a` and `b`.
    ThreadValue one_of(std::vector<int64_t> results, int64_t kind, const ThreadValue& a, const ThreadValue& b = {});

private:
    ir::Interval range_of_atom(size_t atom) const;
    ir::Interval range(const ThreadValue& value) const;
    ThreadValue wrapped(ThreadValue value, int bits);
    ThreadValue pinned(ThreadValue value) const;
    std::optional<bool> is_below(const ThreadValue& value, ir::Wide limit);
    std::optional<ThreadValue> compare(kernels::TermOp op, int bits, const ThreadValue& a, const ThreadValue& b);
    std::optional<ThreadValue> divide(const ThreadValue& dividend, int64_t divisor, bool wants_remainder);
    std::optional<ThreadValue> divide(kernels::TermOp op, int bits, const ThreadValue& a, int64_t b);
    std::optional<ThreadValue> follow(kernels::TermOp op, int bits, const ThreadValue& a, const ThreadValue& b);

    std::unordered_map<std::vector<int64_t>, uint32_t, boost::hash<std::vector<int64_t>>> names_;
};

}  // namespace cgc::analysis
