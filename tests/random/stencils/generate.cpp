// Picks a program's habits, and puts its step in a loop and the loop in a graph.
#include <fmt/ranges.h>

#include "tests/random/stencils/fields.hpp"
#include "tests/random/stencils/program.hpp"
#include "tests/random/stencils/schemes.hpp"

namespace cgc::test::random::stencils {
namespace {

/// The accesses that a launch may make, which keeps a checked run short.
constexpr int work_limit = 16'000'000;

void pick_habits(Draft& draft) {
    Dice& dice = draft.dice;
    if (dice.chance(30)) draft.near_miss = dice.any_from(NearMiss::atomic, NearMiss::loop_bound);
    draft.is_tame = draft.near_miss >= NearMiss::index && dice.chance(75);
    draft.type = draft.is_tame ? any_integer(dice) : any_element(dice);
    draft.is_chaotic = dice.chance(60);
    draft.variety = dice.pick({0, 0, 15, 60});
    draft.style = dice.odd_number();
    draft.passes_planes_apart = !draft.grid.interleaved && dice.chance(40);
    const auto any_border = [&] {
        return dice.chance(25) ? Border::guarded
                               : dice.any_from(Border::guarded, dice.chance(30) ? Border::mirrored : Border::periodic);
    };
    draft.borders.fill(any_border());
    if (dice.chance(12)) draft.borders[dice.below(draft.grid.rank)] = any_border();
    if (dice.chance(35)) draft.coefficients = add_fields(draft, "in", dice.chance(70) ? draft.type : any_element(dice));
}

std::string residual(Draft& draft, const Scheme& scheme) {
    const Field& latest = scheme.latest;
    const std::string cells = draft.grid.plane_size();
    const auto flat = [](const Field& field) { return fmt::format("*({} + i)", field.pointer); };
    if (scheme.previous && latest.type.is_floating() && !draft.is_chaotic) {
        return fmt::format("reduce(max, i < {}: fabs({} - {})) < {}", cells, flat(latest), flat(*scheme.previous),
                           draft.dice.pick({"0.3", "0.05", "0.002"}));
    }
    return fmt::format("reduce(+, i < {}: {} % 64) % 3 == 0", cells, key(latest.type, flat(latest)));
}

std::string time_loop(Draft& draft, Program& program, std::vector<std::string>& parameters) {
    Dice& dice = draft.dice;
    draft.has_ghosts = dice.chance(18);
    if (draft.has_ghosts) draft.borders.fill(Border::guarded);
    draft.has_inner_source = dice.chance(10);
    const Scheme scheme = any_time_step(draft);

    const int most = std::clamp(work_limit / (draft.work * draft.grid.cell_count()), 3, 41);
    const auto any_count = [&] { return dice.chance(10) ? 1 + dice.below(3) : most - dice.below(most * 3 / 4 + 1); };
    const int form = dice.below(100);
    std::string loop;
    if (form < 55) {
        draft.idioms.insert("steps: fixed");
        loop = counted_loop("t", std::to_string(any_count()), scheme.step);
    } else if (form < 82) {
        draft.idioms.insert("steps: given at launch");
        parameters.emplace_back("int steps = 1");
        program.launches.resize(2);
        program.launches[0]["steps"] = any_count();
        program.launches[1]["steps"] = dice.below(std::min(most, 10));
        loop = counted_loop("t", "steps", scheme.step);
    } else {
        draft.idioms.insert("steps: until a residual is small");
        const int period = std::min(most, dice.pick({1, 2, 3, 4, 5, 8})), rounds = std::max(2, most / period);
        const std::string stop = fmt::format("if ({}) break;\n", residual(draft, scheme));
        const std::string count = draft.need({"rounds", {"int", "unsigned"}, "[1]", "out"}) + "[0] = done;\n";
        const std::string steps = fmt::format("const int t = lap * {} + k;\n{}", period, scheme.step);
        loop =
            dice.chance(50)
                ? counted_loop("lap", std::to_string(rounds),
                               counted_loop("k", std::to_string(period), steps) + "done++;\n" + stop)
                : counted_loop("t", std::to_string(most),
                               scheme.step + block(fmt::format("if ((t + 1) % {} == 0)", period), "done++;\n" + stop));
        loop = "int done = 0;\n" + loop + count;
    }
    return scheme.before + loop + scheme.after;
}

Filling any_filling(Draft& draft, const Element& type) {
    const uint32_t multiplier = draft.dice.odd_number();
    if (type.is_floating()) return {multiplier, 2039, -1, 1.0 / 1024};
    return {multiplier, draft.is_tame ? Draft::tame_limit : 251U, 1, 1};
}

void add_sizes(Draft& draft, Program& program, std::vector<std::string>& parameters) {
    const Grid& grid = draft.grid;
    for (int axis = 0; axis < grid.rank && grid.sizes == Grid::Sizes::parameters; ++axis) {
        const int largest = grid.largest[axis], smallest = grid.smallest[axis];
        const std::string bound = grid.is_bounded(axis) ? fmt::format(" <= {}", largest) : "";
        parameters.insert(parameters.begin() + axis, fmt::format("size {}{} = {}", extent(axis), bound, largest));
        if (!grid.is_bounded(axis)) continue;
        draft.idioms.insert("layout: a size given at launch");
        program.launches.resize(2);
        program.launches[0][extent(axis)] = largest;
        program.launches[1][extent(axis)] = smallest + draft.dice.below(largest - smallest);
    }
}

void note_layout(Draft& draft) {
    const Grid& grid = draft.grid;
    draft.idioms.insert({fmt::format("dimensions: {}", grid.rank), fmt::format("radius: {}", grid.radius),
                         "element: " + draft.type.name});
    if (grid.column_major) draft.idioms.insert("layout: column-major");
    if (grid.padding != 0) draft.idioms.insert("layout: pitched rows");
}

}  // namespace

Program generate(uint64_t seed) {
    Draft draft(seed);
    pick_habits(draft);
    Program program;
    program.gpu = draft.dice.pick({"", "", "tiny", "tiny_grid", "slow_nodes", "slow_nodes", "slow_nodes", "slow_memory",
                                   "slow_memory", "slow_memory"});
    draft.idioms.insert("planned for: " + (program.gpu.empty() ? "a real GPU" : program.gpu));
    program.launches.resize(draft.dice.chance(25) ? 2 : 1);

    std::vector<std::string> parameters;
    const std::string statements = draft.dice.chance(15) ? any_filter(draft) : time_loop(draft, program, parameters);
    add_sizes(draft, program, parameters);
    std::string temporaries;
    for (const Array& array : draft.arrays) {
        const std::string declaration = fmt::format("{} {}{}", array.type.name, array.name, array.shape);
        if (array.role.empty()) {
            temporaries += declaration + ";\n";
            if (array.is_reset) temporaries += fmt::format("fill({}, {});\n", array.name, 1 + draft.dice.below(2));
        } else {
            parameters.push_back(array.role + " " + declaration);
            program.arrays[array.name] = any_filling(draft, array.type);
        }
    }
    note_layout(draft);
    program.idioms = draft.idioms;
    program.text = draft.grid.preamble() + draft.code + "\n" +
                   block(fmt::format("graph generated({})", fmt::join(parameters, ", ")), temporaries + statements);
    return program;
}

}  // namespace cgc::test::random::stencils
