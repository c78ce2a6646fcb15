#pragma once

#include <functional>

#include "compiler/ir/graph.hpp"

namespace cgc::passes {

/// Positions in a list of nodes, in order.
using Members = std::vector<uint32_t>;

struct GroupingRules {
    std::function<bool(uint32_t node)> may_join;
    /// Empty if two groups, the first earlier, can be one.
    std::function<std::string(const Members&, const Members&)> why_apart;
    /// Whether a node gains by joining a group that it doesn't depend on.
    std::function<bool(const Members&, uint32_t node)> suits_sibling;
};

/// Gathers nodes into groups whose order respects every dependency, and notes in `why_apart` what kept a node from
/// the group that it depends on.
std::vector<Members> gather(std::vector<ir::Node>& nodes, const GroupingRules& rules);

}  // namespace cgc::passes
