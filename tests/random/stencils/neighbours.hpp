// A stage's reads of cells near its own, kept within the field by the borders.
#pragma once

#include "tests/random/stencils/kernel.hpp"

namespace cgc::test::random::stencils {

/// A distance along one axis, and the range of its values.
struct Offset {
    Offset(int value = 0) : text(value == 0 ? "" : std::to_string(value)), least(value), most(value) {}
    Offset(std::string variable, int least, int most) : text(std::move(variable)), least(least), most(most) {}

    std::string text;
    int least;
    int most;
};
using Offsets = std::array<Offset, 3>;

class Neighbours {
public:
    Neighbours(Draft& draft, Kernel& kernel, const std::array<Border, 3>& borders);

    /// In the working type of `as`.
    std::string read(const Field& field, const Offsets& offsets, const Element& as);
    /// The cells for which some read so far would be out of bounds, or of something unwritten.
    const Margins& margins() const { return margins_; }

private:
    std::string bounded(int axis, const Offset& offset, const std::string& at) const;

    Draft& draft_;
    Kernel& kernel_;
    std::array<Border, 3> borders_;
    int spelling_;
    Margins margins_;
};

}  // namespace cgc::test::random::stencils
