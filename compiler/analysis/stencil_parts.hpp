// One launch of a stencil, as parts.
#pragma once

#include "compiler/analysis/grids.hpp"

namespace cgc::analysis {

/// A Visit to a field, with one value of its data.
struct CellVisit {
    uint32_t field = 0;
    Placement place;
};

/// For each piece of a trace and each of its visits: nothing, unless that goes to a field.
using CellVisits = std::vector<std::vector<std::vector<CellVisit>>>;

/// Where a visit goes from the cell that `own` gives each thread. Along an axis that wraps, that is the shorter way.
ir::Box offsets_between(const ir::Stencil& stencil, const Placement::Map& own, const Placement::Map& other,
                        const ir::Box& threads);

/// Groups a launch's stores by the cell that they give each thread, and the reads by the stores that need them.
std::map<Placement::Map, std::set<uint32_t>> group_accesses(const kernels::Summary& summary, const Trace& trace,
                                                            const CellVisits& visits);

/// Also gives the cells that the launch is certain to overwrite whole, by field. `stencil` has its fields and its
/// cells.
std::optional<std::vector<ir::Part>> find_parts(const ir::Stencil& stencil, const kernels::Summary& summary,
                                                const Trace& trace, const CellVisits& visits,
                                                std::map<uint32_t, ir::Box>& overwritten);

}  // namespace cgc::analysis
