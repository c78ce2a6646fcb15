// A stage is a launch that computes fields, cell by cell, from the neighbourhoods of others.
#pragma once

#include "tests/random/stencils/draft.hpp"

namespace cgc::test::random::stencils {

struct Stage {
    enum class Kind {
        stencil,
        coloured,  ///< Updates the cells of the graph's `colour` from the adjacent ones, of the same fields.
        lattice,   ///< A loop over the planes of one array, each of which moves its own way.
        copy
    };

    Fields writes;
    Fields reads;    ///< With their neighbours, so none of them may be written.
    Fields centres;  ///< Only at the cell itself.
    Kind kind = Kind::stencil;
};

struct Sweep {
    std::string launch;
    Margins unwritten;
    bool has_holes = false;  ///< Whether it may leave out other cells too.

    bool is_total() const { return unwritten.is_empty() && !has_holes; }
};

Sweep add_stage(Draft& draft, const Stage& stage);

}  // namespace cgc::test::random::stencils
