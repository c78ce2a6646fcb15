// Adding fields to a program, and seeing that no cell of one is read before it is written.
#pragma once

#include "tests/random/stencils/stage.hpp"

namespace cgc::test::random::stencils {

Fields both(Fields first, const Fields& second);

/// Adds `count` fields, as arrays of their own or as the planes of one.
Fields add_fields(Draft& draft, const std::string& role, const Element& type, int count = 1, bool as_planes = false);
/// For values between stages. The caller sees a few of them.
Fields add_temporaries(Draft& draft, int count);

/// Has the graph start by filling those that are temporaries.
void reset(Draft& draft, const Fields& fields);
/// Launches a stage into `fields`, and either resets them or notes which of their cells later stages must avoid.
std::string produce(Draft& draft, Fields& fields, Stage stage);

}  // namespace cgc::test::random::stencils
