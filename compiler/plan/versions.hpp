// Renaming. A buffer that is reused holds unrelated values in turn, each from one overwriting to the next. Each such
// *version* gets a temporary of its own while a round of the search runs:
//
//     f(x, a);  g(a, y);  f(z, a);  g(a, w);   =>   f(x, a1);  g(a1, y);  f(z, a);  g(a, w);
//
// The last version stays where it is, since it may be read later.
#pragma once

#include "compiler/ir/plan.hpp"
#include "compiler/ir/pointers.hpp"

namespace cgc::plan {

/// Bytes that a Launch, a Copy or a Fill is certain to write.
std::vector<ir::Effect> certain_writes(ir::Graph& graph, const ir::Node& node);

/// A node's effects, with each large version counted as its original. Large versions then stay in their order, and so
/// can be given one place again.
std::vector<ir::Effect> effects_for_ordering(const ir::Graph& graph, const ir::Node& node);

class Versions {
public:
    /// Where the round may keep a version.
    enum class Aim { registers, tiles };

    /// Splits the graph's buffers, at -O2.
    Versions(ir::Graph& graph, Aim aim);

    /// Moves versions that still need memory back together, unless they are small and let work run side by side.
    void rejoin();

private:
    /// One buffer's versions in one list.
    struct Family {
        ir::BufferId buffer = 0;
        std::vector<uint32_t> starts;  ///< The position of each one's first node.
        std::vector<ir::BufferId> versions;
    };

    void split(ir::Body& body, const ir::Pointers& pointers, Aim aim);
    void rejoin(ir::Body& body, const std::vector<Family>& families);

    ir::Graph& graph_;
    std::map<ir::BufferId, std::vector<const ir::Node*>> users_;  ///< Until the round starts.
    std::set<ir::BufferId> tiled_;  ///< A tiling's steps show only its first trip, so these aren't split.
    std::map<ir::BodyId, std::vector<Family>> families_;
};

}  // namespace cgc::plan
