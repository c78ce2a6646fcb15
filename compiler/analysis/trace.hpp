// Follows all the threads of a launch whose sizes are fixed, a box of them at a time. The boxes are cut until the
// threads of each *piece* take the same branches and make the same accesses, each at its own place:
//
//     if (x < 100) b[x] = a[max(x - 1, 0)];       x = 0         reads a[0], writes b[x]
//                                                 x in 1..99    reads a[x - 1], writes b[x]
#pragma once

#include <set>

#include "compiler/analysis/thread_values.hpp"
#include "compiler/ir/graph.hpp"

namespace cgc::analysis {

/// One time that the threads of a piece may make an access.
struct Visit {
    uint32_t access = 0;  ///< In the Summary.
    ThreadValue address;
    ThreadValue condition;
    bool is_certain = false;  ///< They make it, or another to the same bytes.
    bool is_fixed = false;    ///< The address is a constant place in a variable.
};

struct Piece {
    ir::Box threads;
    std::vector<Visit> visits;
    /// Equal for two pieces that compute the same from what they load.
    std::vector<uint32_t> computation;
    bool uses_position = false;  ///< For more than its addresses.
    double instructions = 0;     ///< That are left when the indices are constants.
};

struct Trace {
    std::vector<ir::ThreadCoordinate> coordinates;
    std::vector<Piece> pieces;
    std::set<uint32_t> tables;  ///< Those of the Summary that were looked up.
};

/// One for each digit of the launch's domain that has more than one value. Empty if the sizes aren't fixed.
std::optional<std::vector<ir::ThreadCoordinate>> coordinates_of(const ir::Graph& graph, const ir::Launch& launch);

/// Splits a coordinate into a column below `radix` and a row. False if there would be too many.
bool factorise(std::vector<ir::ThreadCoordinate>& coordinates, int coordinate, int64_t radix);

/// `varying` are arguments that may have any value. Empty if a loop is long or ends by data, if data picks an element
/// of local memory, or if there are too many pieces.
std::optional<Trace> trace(ir::Graph& graph, const ir::Launch& launch, const std::vector<ir::ArgumentField>& varying,
                           std::vector<ir::ThreadCoordinate> coordinates);

}  // namespace cgc::analysis
