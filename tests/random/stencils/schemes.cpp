#include "tests/random/stencils/schemes.hpp"

#include <utility>

#include "tests/random/stencils/between_steps.hpp"
#include "tests/random/stencils/fields.hpp"
#include "tests/random/stencils/levels.hpp"

namespace cgc::test::random::stencils {
namespace {

using Kind = Stage::Kind;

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

Scheme any_time_step(Draft& draft) {
    const int choice = draft.dice.below(100);
    if (choice < 30) return ping_pong(draft, choice < 6);
    if (choice < 40) return rotation(draft);
    if (choice < 45) return leapfrog(draft);
    if (choice < 62) return move_back(draft);
    if (choice < 79) return in_place(draft);
    return choice < 89 ? red_black(draft) : flux_update(draft);
}

}  // namespace cgc::test::random::stencils
