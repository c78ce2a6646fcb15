#include "tests/random/stencils/schemes.hpp"

#include <utility>

#include "tests/random/stencils/between_steps.hpp"
#include "tests/random/stencils/stage.hpp"

namespace cgc::test::random::stencils {
namespace {

using Kind = Stage::Kind;

Fields both(Fields first, const Fields& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

void reset(Draft& draft, const Fields& fields) {
    for (const Field& field : fields) draft.arrays[field.array].is_reset = true;
}

/// A stage into fields that later ones will read only where it wrote them, unless they are reset.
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

Fields add_temporaries(Draft& draft, int count) {
    const Element type = draft.dice.chance(20) ? any_element(draft.dice) : draft.type;
    return add_fields(draft, draft.dice.chance(12) ? "out" : "", type, count, draft.dice.chance(25));
}

/// Stages that compute temporaries from the state.
std::string fluxes(Draft& draft, const Fields& state, Fields& all) {
    draft.idioms.insert("fields: flux temporaries");
    std::string launches;
    for (int left = 1 + draft.dice.below(2); left > 0; --left) {
        Fields flux = add_temporaries(draft, draft.dice.pick({1, 1, 2}));
        launches += produce(draft, flux, {.reads = state});
        all = both(all, flux);
    }
    return launches;
}

/// Puts the ghost cells and the source before or after a step's stages.
std::string surround(Draft& draft, const Fields& before, const std::string& stages, const Fields& after) {
    std::string early, late;
    if (draft.dice.chance(30)) {
        const bool is_early = draft.dice.chance(50);
        (is_early ? early : late) += add_source(draft, draft.dice.pick(is_early ? before : after));
    }
    if (draft.has_ghosts) {
        const bool is_early = draft.dice.chance(50);
        (is_early ? early : late) += refresh_ghosts(draft, is_early ? before : after);
    }
    return early + stages + late;
}

/// The stages from one time level to the next, which is made safe to read whole.
std::string advance(Draft& draft, Stage stage) {
    const Fields state = stage.reads;
    std::string launches;
    if (stage.kind == Kind::stencil && draft.dice.chance(20)) {
        stage.centres = both(stage.centres, std::exchange(stage.reads, {}));
        launches = fluxes(draft, state, stage.reads);
    }
    const Sweep sweep = add_stage(draft, stage);
    if (!sweep.is_total() || draft.grid.padding != 0) reset(draft, stage.writes);
    return surround(draft, state, launches + sweep.launch, stage.writes);
}

/// The state at one time: its fields, and the arrays that hold them.
struct Level {
    Fields fields;
    std::vector<Array> arrays;
    int planes = 1;

    Level(Draft& draft, const std::string& role, int count, bool as_planes) : planes(as_planes ? count : 1) {
        const size_t first = draft.arrays.size();
        fields = add_fields(draft, role, draft.type, count, as_planes);
        arrays.assign(draft.arrays.begin() + first, draft.arrays.end());
    }

    /// The same fields, through the pointers `stem0`, `stem1`...
    Fields through(const std::string& stem) const {
        Fields result = fields;
        for (Field& field : result)
            field.pointer.replace(0, field.pointer.find(' '), stem + std::to_string(field.array - fields[0].array));
        return result;
    }
};

/// `form` for each array of some levels, where {0} is its number, {1} its type, {2} its length, and {3}, {4} and {5}
/// are its names in those levels.
std::string for_arrays(const Draft& draft, const std::vector<Level>& levels, const std::string& form) {
    std::string text;
    const std::string length = fmt::format("{} * {}", levels[0].planes, draft.grid.plane_size());
    for (size_t at = 0; at < levels[0].arrays.size(); ++at) {
        text += fmt::format(fmt::runtime(form), at, draft.type.name, length, levels[0].arrays[at].name,
                            levels[1].arrays[at].name, levels.back().arrays[at].name);
    }
    return text;
}

/// The first `inputs` of them are the caller's.
std::vector<Level> add_levels(Draft& draft, int count, int inputs, bool is_lattice = false) {
    const int fields = is_lattice ? draft.dice.pick({3, 5, 9}) : draft.dice.pick({1, 1, 1, 1, 2, 3});
    const bool as_planes = is_lattice || draft.dice.chance(40);
    const bool hides_rest = draft.dice.chance(60);
    // Every level must be passed to kernels in the same way.
    const bool passed_apart = std::exchange(draft.passes_planes_apart, draft.passes_planes_apart && !is_lattice);
    std::vector<Level> levels;
    levels.reserve(count);
    for (int at = 0; at < count; ++at)
        levels.emplace_back(draft, at < inputs || !hides_rest ? "inout" : "", fields, as_planes);
    draft.passes_planes_apart = passed_apart;
    return levels;
}

/// Leaves the result where it is, or brings it from `now` to a known array.
std::string deliver(Draft& draft, const std::vector<Level>& levels) {
    const int form = draft.dice.below(4);
    if (form == 0) return "";
    if (form < 3) return for_arrays(draft, levels, "if (now{0} != {3}) copy({3}, now{0}, {2});\n");
    const Level result(draft, "out", levels[0].fields.size(), levels[0].planes > 1);
    return for_arrays(draft, {levels[0], result}, "copy({4}, now{0}, {2});\n");
}

Scheme ping_pong(Draft& draft, bool is_lattice) {
    draft.idioms.insert(is_lattice ? "scheme: lattice" : "scheme: ping-pong");
    const std::vector<Level> levels = add_levels(draft, 2, 1, is_lattice);
    const Fields now = levels[0].through("now"), next = levels[1].through("next");
    Scheme scheme{.latest = now[0], .previous = next[0]};
    scheme.before = for_arrays(draft, levels, "{1} *now{0} = {3}, *next{0} = {4};\n");
    const std::string stages =
        advance(draft, {.writes = next, .reads = now, .kind = is_lattice ? Kind::lattice : Kind::stencil});
    const std::string swap = for_arrays(draft, levels, "swap(now{0}, next{0});\n");
    const int form = draft.dice.below(10);
    if (form < 6) {
        scheme.step = stages + swap;
    } else if (form < 8) {
        draft.idioms.insert("buffers: picked by the step");
        scheme.before += for_arrays(draft, levels, "{1}* pair{0}[2] = {{{3}, {4}}};\n");
        scheme.step = for_arrays(draft, levels,
                                 form == 6 ? "now{0} = pair{0}[t % 2];\nnext{0} = pair{0}[(t + 1) % 2];\n"
                                           : "now{0} = t & 1 ? {4} : {3};\nnext{0} = t & 1 ? {3} : {4};\n") +
                      stages + swap;
    } else {
        draft.idioms.insert("buffers: there and back in a step");
        scheme.step = stages + block("", for_arrays(draft, levels, "{1} *now{0} = {4}, *next{0} = {3};\n") + stages);
        draft.work *= 2;
    }
    scheme.after = deliver(draft, levels);
    return scheme;
}

Scheme rotation(Draft& draft) {
    draft.idioms.insert("scheme: three levels");
    const std::vector<Level> levels = add_levels(draft, 3, 2);
    const Fields now = levels[0].through("now"), old = levels[1].through("old"), next = levels[2].through("next");
    Scheme scheme{.latest = now[0], .previous = old[0]};
    scheme.before = for_arrays(draft, levels, "{1} *now{0} = {3}, *old{0} = {4}, *next{0} = {5};\n");
    scheme.step = advance(draft, {.writes = next, .reads = now, .centres = old});
    scheme.step += for_arrays(
        draft, levels,
        draft.dice.chance(50) ? "swap(old{0}, now{0});\nswap(now{0}, next{0});\n"
                              : "{1}* spare{0} = old{0};\nold{0} = now{0};\nnow{0} = next{0};\nnext{0} = spare{0};\n");
    scheme.after = deliver(draft, levels);
    return scheme;
}

/// Three levels in two buffers: the next overwrites the old.
Scheme leapfrog(Draft& draft) {
    draft.idioms.insert("scheme: leapfrog");
    const std::vector<Level> levels = add_levels(draft, 2, 2);
    const Fields now = levels[0].through("now"), old = levels[1].through("old");
    Scheme scheme{.latest = now[0], .previous = old[0]};
    scheme.before = for_arrays(draft, levels, "{1} *now{0} = {3}, *old{0} = {4};\n");
    scheme.step = advance(draft, {.writes = old, .reads = now, .centres = old});
    scheme.step += for_arrays(draft, levels, "swap(now{0}, old{0});\n");
    return scheme;
}

Scheme move_back(Draft& draft) {
    const bool by_kernel = draft.dice.chance(55);
    draft.idioms.insert(by_kernel ? "scheme: moved back by a kernel" : "scheme: moved back by copy");
    const std::vector<Level> levels = add_levels(draft, 2, 1);
    const Fields& state = levels[0].fields;
    Fields next = levels[1].fields;
    Scheme scheme{.latest = state[0]};
    if (by_kernel) {
        std::string stages = produce(draft, next, {.reads = state});
        stages += add_stage(draft, {.writes = state, .centres = next, .kind = Kind::copy}).launch;
        scheme.step = surround(draft, state, stages, state);
    } else {
        scheme.step = advance(draft, {.writes = next, .reads = state});
        scheme.step += for_arrays(draft, levels, "copy({3}, {4}, {2});\n");
    }
    return scheme;
}

/// Each group of fields is updated from the others, as in FDTD.
Scheme in_place(Draft& draft) {
    draft.idioms.insert("scheme: fields in place");
    const int count = draft.dice.pick({2, 3, 3, 4});
    const Fields state = add_fields(draft, "inout", draft.type, count, draft.dice.chance(30));
    std::string stages;
    for (int first = 0; first < count;) {
        const int end = std::min(count, first + (count > 2 && draft.dice.chance(30) ? 2 : 1));
        const Fields group(state.begin() + first, state.begin() + end);
        Fields others = both({state.begin(), state.begin() + first}, {state.begin() + end, state.end()});
        if (others.size() > 1 && draft.dice.chance(50)) others = {draft.dice.pick(others)};
        stages += add_stage(draft, {.writes = group, .reads = others, .centres = group}).launch;
        first = end;
    }
    return {.step = surround(draft, state, stages, state), .latest = state[0]};
}

Scheme red_black(Draft& draft) {
    draft.idioms.insert("scheme: red-black");
    const Fields state = add_fields(draft, "inout", draft.type);
    const std::string launch = add_stage(draft, {.writes = state, .centres = state, .kind = Kind::coloured}).launch;
    draft.work *= 2;
    const std::string stages = draft.dice.chance(50) ? counted_loop("colour", "2", launch)
                                                     : fmt::format("int colour = 0;\n{0}colour = 1;\n{0}", launch);
    return {.step = surround(draft, state, stages, state), .latest = state[0]};
}

Scheme flux_update(Draft& draft) {
    draft.idioms.insert("scheme: fluxes, then in place");
    const int count = draft.dice.pick({1, 1, 2, 3});
    const Fields state = add_fields(draft, "inout", draft.type, count, draft.dice.chance(30));
    Fields flux;
    std::string stages = fluxes(draft, state, flux);
    stages += add_stage(draft, {.writes = state, .reads = flux, .centres = state}).launch;
    return {.step = surround(draft, state, stages, state), .latest = state[0]};
}

}  // namespace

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

Scheme any_time_step(Draft& draft) {
    const int choice = draft.dice.below(100);
    if (choice < 30) return ping_pong(draft, choice < 6);
    if (choice < 40) return rotation(draft);
    if (choice < 45) return leapfrog(draft);
    if (choice < 62) return move_back(draft);
    if (choice < 79) return in_place(draft);
    return choice < 89 ? red_black(draft) : flux_update(draft);
}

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
