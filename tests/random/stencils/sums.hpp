// Weighted sums of neighbours: written out, in loops over a window, or with offsets from a table.
#pragma once

#include "tests/random/stencils/neighbours.hpp"

namespace cgc::test::random::stencils {

/// A variable of a kernel that terms are added to.
struct Sum {
    std::string name;
    Element type;
    double share = 1;  ///< The most that the floating-point weights of one call add up to.
};

/// A factor, such that `count` of them stay within the sum's share.
std::string weight(Draft& draft, const Sum& sum, int count = 1);

/// Statements that add some neighbours.
std::string add_neighbours(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field);
/// The same for the adjacent cells only, which have the other colour.
std::string add_adjacent(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field);

/// Random offsets in tables, indexed by `k`.
struct Table {
    Offsets offsets;
    std::string definitions;  ///< Those that go in the kernel.
};
Table any_table(Draft& draft, int count);

}  // namespace cgc::test::random::stencils
