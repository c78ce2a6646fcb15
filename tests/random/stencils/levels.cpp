#include "tests/random/stencils/levels.hpp"

#include <utility>

#include "tests/random/stencils/fields.hpp"

namespace cgc::test::random::stencils {

Level::Level(Draft& draft, const std::string& role, int count, bool as_planes)
    : fields(add_fields(draft, role, draft.type, count, as_planes)),
      arrays(draft.arrays.begin() + fields[0].array, draft.arrays.end()),
      planes(as_planes ? count : 1) {}

Fields Level::through(const std::string& stem) const {
    Fields result = fields;
    for (Field& field : result)
        field.pointer.replace(0, field.pointer.find(' '), stem + std::to_string(field.array - fields[0].array));
    return result;
}

std::vector<Level> add_levels(Draft& draft, int count, int inputs, bool is_lattice) {
    const int fields = is_lattice ? draft.dice.pick({3, 5, 9}) : draft.dice.pick({1, 1, 1, 1, 2, 3});
    const bool as_planes = is_lattice || draft.dice.chance(40);
    const bool hides_rest = draft.dice.chance(60);
    // A lattice's kernel loops over the planes of one pointer.
    const bool passed_apart = std::exchange(draft.passes_planes_apart, draft.passes_planes_apart && !is_lattice);
    std::vector<Level> levels;
    levels.reserve(count);
    for (int at = 0; at < count; ++at)
        levels.emplace_back(draft, at < inputs || !hides_rest ? "inout" : "", fields, as_planes);
    draft.passes_planes_apart = passed_apart;
    return levels;
}

std::string for_arrays(const Draft& draft, const std::vector<Level>& levels, const std::string& form) {
    std::string text;
    const std::string length =
        (levels[0].planes == 1 ? "" : fmt::format("{} * ", levels[0].planes)) + draft.grid.plane_size();
    for (size_t at = 0; at < levels[0].arrays.size(); ++at) {
        text += fmt::format(fmt::runtime(form), at, draft.type.name, length, levels[0].arrays[at].name,
                            levels[1].arrays[at].name, levels.back().arrays[at].name);
    }
    return text;
}

std::string deliver(Draft& draft, const std::vector<Level>& levels) {
    const int form = draft.dice.below(4);
    if (form == 0) return "";
    if (form < 3) return for_arrays(draft, levels, "if (now{0} != {3}) copy({3}, now{0}, {2});\n");
    const Level result(draft, "out", levels[0].fields.size(), levels[0].planes > 1);
    return for_arrays(draft, {levels[0], result}, "copy({4}, now{0}, {2});\n");
}

}  // namespace cgc::test::random::stencils
