// Ways to give a stage's cells to threads.
#pragma once

#include <string>

#include "tests/random/stencils/draft.hpp"

namespace cgc::test::random::stencils {

struct Domain {
    Margins margins;
    bool is_coloured = false;  ///< Only the cells whose coordinates add up to `colour`, modulo 2.
    bool is_partial = false;   ///< The launch has too few blocks.
};

struct Threads {
    std::string shape;  ///< What goes between <<< and >>>.
    std::string body;
};

/// A kernel's body that runs `statements` once for each cell of the domain, with x, y and z defined.
Threads spread(Draft& draft, const Domain& domain, const std::string& statements);

/// Whether x, y, z is clear of the margins, or with `negated` in them.
std::string is_inside(const Grid& grid, const Margins& margins, bool negated = false);

}  // namespace cgc::test::random::stencils
