#pragma once

#include <boost/container/flat_set.hpp>

#include "compiler/ir/graph.hpp"

namespace cgc::ir {

/// The buffers that a pointer may point into. None, for a null pointer.
struct Targets {
    boost::container::flat_set<BufferId> buffers;
    bool is_unknown = false;     ///< Also anything that escapes.
    bool may_be_inside = false;  ///< Otherwise it is the start of one of `buffers`.

    /// Whether it grew.
    bool merge(const Targets& other);
};

/// Decides what a value may point to, for effects, packing and `__restrict__` alike. It follows pointers through the
/// slots that carry them round loops and out of branches.
class Pointers {
public:
    explicit Pointers(const Graph& graph);

    Targets targets(Expr pointer) const;
    /// The buffers whose addresses go into a value of any type.
    Targets addresses_in(Expr value) const;
    /// The buffers whose addresses the graph compares with others', or computes with.
    Targets observed() const;

private:
    Targets walk(Expr root, bool is_root_pointer) const;

    const Graph& graph_;
    std::unordered_map<BufferId, Targets> slots_;
};

/// The slot that a pointer points into, if it does.
std::optional<BufferId> slot_at(const Graph& graph, Expr pointer);

}  // namespace cgc::ir
