#include "tests/random/stencils/neighbours.hpp"

#include <fmt/ranges.h>

namespace cgc::test::random::stencils {
namespace {

constexpr std::array border_names = {"guarded", "clamped", "zero", "periodic", "mirrored"};

}  // namespace

Neighbours::Neighbours(Draft& draft, Kernel& kernel, const std::array<Border, 3>& borders)
    : draft_(draft), kernel_(kernel), borders_(borders), spelling_(draft.style_dice(2).below(3)) {}

std::string Neighbours::bounded(int axis, const Offset& offset, const std::string& at) const {
    const std::string n = extent(axis);
    const bool is_clamped = borders_[axis] == Border::clamped, is_low = offset.least < 0, is_high = offset.most > 0;
    if (borders_[axis] == Border::mirrored) return fmt::format("mirrored({}, {})", at, n);
    if (spelling_ == 0) return fmt::format("{}({}, {})", is_clamped ? "clamped" : "wrapped", at, n);
    if (spelling_ == 1 && is_low != is_high) {
        return is_low ? fmt::format("({0} < 0 ? {1} : {0})", at, is_clamped ? "0" : at + " + " + n)
                      : fmt::format("({0} < {1} ? {0} : {2})", at, n, is_clamped ? n + " - 1" : at + " - " + n);
    }
    if (!is_clamped) return fmt::format("({}{}) % {}", at, is_low ? " + " + n : "", n);
    const std::string above = is_low ? fmt::format("max({}, 0)", at) : at;
    return is_high ? fmt::format("min({}, {} - 1)", above, n) : above;
}

std::string Neighbours::read(const Field& field, const Offsets& offsets, const Element& as) {
    Point at = here(), distance;
    bool is_straight = true;
    std::vector<std::string> conditions;
    for (int axis = 0; axis < draft_.grid.rank; ++axis) {
        const Offset& offset = offsets[axis];
        const int low = field.unwritten.low[axis], high = field.unwritten.high[axis];
        const Border border = low != 0 || high != 0 ? Border::guarded : borders_[axis];
        if (border == Border::guarded) {
            margins_.low[axis] = std::max(margins_.low[axis], low - offset.least);
            margins_.high[axis] = std::max(margins_.high[axis], high + offset.most);
        }
        if (offset.text.empty()) continue;
        draft_.idioms.insert(fmt::format("border: {}", border_names[static_cast<int>(border)]));
        distance[axis] = offset.text;
        at[axis] = offset.least == offset.most ? plus(at[axis], offset.least) : at[axis] + " + " + offset.text;
        if (border == Border::zero) {
            if (offset.least < 0) conditions.push_back(at[axis] + " >= 0");
            if (offset.most > 0) conditions.push_back(at[axis] + " < " + extent(axis));
        } else if (border != Border::guarded) {
            at[axis] = bounded(axis, offset, at[axis]);
            is_straight = false;
        }
    }
    const std::string value =
        converted(field.type, as, is_straight ? kernel_.neighbour(field, distance) : kernel_.read(field, at));
    return conditions.empty() ? value : fmt::format("({} ? {} : 0)", fmt::join(conditions, " && "), value);
}

}  // namespace cgc::test::random::stencils
