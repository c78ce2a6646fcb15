// A level is the state at one time. Most schemes keep two or three, and move pointers between them.
#pragma once

#include "tests/random/stencils/draft.hpp"

namespace cgc::test::random::stencils {

struct Level {
    Level(Draft& draft, const std::string& role, int count, bool as_planes);

    /// The same fields, through a pointer for each array: `now0`, `now1`... for the stem "now".
    Fields through(const std::string& stem) const;

    Fields fields;
    std::vector<Array> arrays;
    int planes;
};

/// The first `inputs` of them are the caller's, and the rest may be.
std::vector<Level> add_levels(Draft& draft, int count, int inputs, bool is_lattice = false);

/// `form` for each array of a level. {0} is its number, {1} its type and {2} its length. {3}, {4} and {5} are its names
/// in the first, second and last of `levels`.
std::string for_arrays(const Draft& draft, const std::vector<Level>& levels, const std::string& form);

/// Leaves the result where it is, or brings it from the `now` pointers to known arrays.
std::string deliver(Draft& draft, const std::vector<Level>& levels);

}  // namespace cgc::test::random::stencils
