#include "tests/random/stencils/near_miss.hpp"

namespace cgc::test::random::stencils {
namespace {

/// From 1 to the tame limit, by a neighbour. Where the program is tame, a value that no stage stored is out of range.
std::string small_number(Draft& draft, Kernel& kernel, const Field& field) {
    Point at = here();
    const int axis = draft.dice.below(draft.grid.rank);
    if (draft.dice.chance(70)) at[axis] = fmt::format("max({} - 1, 0)", at[axis]);
    const std::string value = kernel.read(field, at);
    if (draft.is_tame && !field.type.is_floating()) return "(int)" + value;
    return fmt::format("(int)(1 + {} % {})", key(field.type, value), Draft::tame_limit);
}

std::string stray_value(Draft& draft, Kernel& kernel, NearMiss miss, const Field& field) {
    const Grid& grid = draft.grid;
    const int axis = draft.dice.below(grid.rank), other = (axis + 1) % grid.rank;
    Point at = here();
    if (miss == NearMiss::second_pointer) {
        Field shifted = field;
        shifted.pointer += fmt::format(" + {} * {}", grid.interleaved ? field.planes : 1, grid.stride(axis));
        return fmt::format("({} + 1 < {} ? {} : 1)", at[axis], extent(axis), kernel.read(shifted, at));
    }
    if (miss == NearMiss::index) {
        const std::string number = small_number(draft, kernel, field);
        at[axis] = draft.dice.chance(50) ? number : fmt::format("min({} + {}, {} - 1)", at[axis], number, extent(axis));
    } else if (miss == NearMiss::fixed_read) {
        for (const int each : grid.axes()) at[each] = std::to_string(draft.dice.below(grid.smallest[each]));
    } else if (miss == NearMiss::transposed_read && grid.rank > 1) {
        at[axis] = fmt::format("{} % {}", coordinate(other), extent(axis));
        at[other] = fmt::format("{} % {}", coordinate(axis), extent(other));
    } else {
        at[axis] = fmt::format("{} - 1 - {}", extent(axis), at[axis]);
    }
    return kernel.read(field, at);
}

}  // namespace

const char* name_of(NearMiss miss) {
    constexpr std::array names = {"none",
                                  "atomic",
                                  "conditional store",
                                  "partial grid",
                                  "shifted store",
                                  "transposed read",
                                  "mirrored read",
                                  "fixed cell",
                                  "second pointer",
                                  "index from a field",
                                  "divisor from a field",
                                  "loop bound from a field"};
    return names[static_cast<int>(miss)];
}

std::string add_stray_read(Draft& draft, Kernel& kernel, NearMiss miss, const Sum& sum, const Field& field) {
    const Element integer{"int", "unsigned"};
    const bool loops = miss == NearMiss::loop_bound;
    const std::string factor = weight(draft, sum, loops ? Draft::tame_limit : 1);
    const auto add = [&](const Element& type, const std::string& value) {
        return fmt::format("{} += {} * {};\n", sum.name, factor, converted(type, sum.type, value));
    };
    if (loops) return counted_loop("k", small_number(draft, kernel, field), add(integer, "(k + 3)"));
    if (miss == NearMiss::divisor) return add(integer, fmt::format("(1000 / {})", small_number(draft, kernel, field)));
    return add(field.type, stray_value(draft, kernel, miss, field));
}

std::string tally(Draft& draft, Kernel& kernel, const Sum& sum) {
    const std::string array = draft.need({"tally", {"uint32_t", "unsigned"}, "[4]", "inout"});
    return fmt::format("atomicAdd(&{}[{}], 1 + {} % 16);\n", kernel.parameter("unsigned*", array, array),
                       draft.dice.pick({"0", "x % 4"}), key(sum.type, sum.name));
}

}  // namespace cgc::test::random::stencils
