// Chains of stages with no loop.
#include "tests/random/stencils/fields.hpp"
#include "tests/random/stencils/schemes.hpp"

namespace cgc::test::random::stencils {

std::string any_filter(Draft& draft) {
    draft.idioms.insert("scheme: filter");
    const Fields image = add_fields(draft, draft.dice.chance(15) ? "inout" : "in", draft.type);
    Fields latest = image, earlier = image;
    std::string launches;
    const auto next_stage = [&] {
        Stage stage;
        (draft.dice.chance(75) ? stage.reads : stage.centres) = latest;
        if (draft.dice.chance(35))
            (draft.dice.chance(50) ? stage.reads : stage.centres).push_back(draft.dice.pick(earlier));
        return stage;
    };
    for (int left = 1 + draft.dice.below(4); left > 0; --left) {
        const Stage stage = next_stage();
        latest = add_temporaries(draft, draft.dice.pick({1, 1, 2}));
        launches += produce(draft, latest, stage);
        earlier = both(earlier, latest);
    }
    Stage last = next_stage();
    if (draft.arrays[image[0].array].role == "inout") {
        std::erase_if(last.reads, [&](const Field& field) { return field.is(image[0]); });
        last.writes = image;
    } else {
        last.writes = add_fields(draft, "out", draft.dice.chance(30) ? any_element(draft.dice) : draft.type);
    }
    return launches + add_stage(draft, last).launch;
}

}  // namespace cgc::test::random::stencils
