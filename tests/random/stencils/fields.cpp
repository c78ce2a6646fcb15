#include "tests/random/stencils/fields.hpp"

namespace cgc::test::random::stencils {

Fields both(Fields first, const Fields& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Fields add_fields(Draft& draft, const std::string& role, const Element& type, int count, bool as_planes) {
    const Grid& grid = draft.grid;
    const int planes = as_planes ? count : 1;
    if (planes > 1) draft.idioms.insert(grid.interleaved ? "layout: interleaved planes" : "layout: planes");
    Fields fields;
    for (int at = 0; at < count; ++at) {
        const int plane = at % planes;
        if (plane == 0) draft.arrays.push_back({draft.new_name("a"), type, grid.shape(planes), role});
        Field field{draft.arrays.back().name, type, draft.arrays.size() - 1};
        if (!draft.passes_planes_apart) {
            field.planes = planes;
            field.plane = std::to_string(plane);
        } else if (plane != 0) {
            field.pointer += fmt::format(" + {} * {}", plane, grid.plane_size());
        }
        fields.push_back(field);
    }
    return fields;
}

Fields add_temporaries(Draft& draft, int count) {
    const Element type = draft.dice.chance(20) ? any_element(draft.dice) : draft.type;
    return add_fields(draft, draft.dice.chance(12) ? "out" : "", type, count, draft.dice.chance(25));
}

void reset(Draft& draft, const Fields& fields) {
    for (const Field& field : fields) draft.arrays[field.array].is_reset = true;
}

std::string produce(Draft& draft, Fields& fields, Stage stage) {
    stage.writes = fields;
    const Sweep sweep = add_stage(draft, stage);
    // Wider margins could leave the next stage with no cells.
    const int smallest = *std::min_element(draft.grid.smallest.begin(), draft.grid.smallest.begin() + draft.grid.rank);
    if (sweep.has_holes || sweep.unwritten.widest() > smallest / 4 || (!sweep.is_total() && draft.dice.chance(25))) {
        reset(draft, fields);
    }
    for (Field& field : fields) field.unwritten = draft.arrays[field.array].is_reset ? Margins{} : sweep.unwritten;
    return sweep.launch;
}

}  // namespace cgc::test::random::stencils
