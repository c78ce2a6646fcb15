#include "tests/random/stencils/between_steps.hpp"

#include <fmt/ranges.h>

namespace cgc::test::random::stencils {
namespace {

constexpr std::string_view thread_id = "const int id = blockIdx.x * blockDim.x + threadIdx.x;\n";

/// Statements for the ghosts at both ends of an axis, with a thread for each line along it.
struct Faces {
    std::string threads = "1";
    std::string statements;
};

Faces faces(Draft& draft, Kernel& kernel, const Fields& fields, int axis, bool with_corners) {
    const int radius = draft.grid.radius, skipped = with_corners ? 0 : radius;
    Faces result;
    std::string coordinates;
    for (const int other : draft.grid.axes()) {
        if (other == axis) continue;
        const std::string count = grouped(plus(extent(other), -2 * skipped));
        const bool is_first = coordinates.empty();
        const std::string value = !is_first ? "id / " + result.threads : draft.grid.rank == 2 ? "id" : "id % " + count;
        coordinates += fmt::format("const int {} = {};\n", coordinate(other), plus(value, skipped));
        result.threads = is_first ? count : fmt::format("{} * {}", result.threads, count);
    }

    const Border border = draft.dice.pick({Border::periodic, Border::mirrored, Border::clamped, Border::zero});
    const std::string g = radius == 1 ? "0" : "g", last = extent(axis) + " - 1 - ";
    // Both are distances from an end.
    const std::string source = border == Border::mirrored  ? fmt::format("({} - {})", 2 * radius - 1, g)
                               : border == Border::clamped ? std::to_string(radius)
                                                           : fmt::format("{}({} - {})", last, 2 * radius - 1, g);
    std::string stores;
    for (const Field& field : fields) {
        for (const bool is_high : {false, true}) {
            Point to = here(), from = here();
            to[axis] = is_high ? last + g : g;
            from[axis] = is_high ? last + grouped(source) : source;
            const std::string value = border == Border::zero ? "1" : kernel.read(field, from);
            stores += fmt::format("{} = {};\n", kernel.written(field, to), value);
        }
    }
    if (radius > 1) stores = counted_loop("g", std::to_string(radius), stores);
    result.statements = block(fmt::format("if (id < {})", result.threads), coordinates + stores);
    return result;
}

std::string line_launch(Kernel& kernel, const std::string& threads, const std::string& statements) {
    return kernel.finish(fmt::format("ceil_div({}, 64), 64", threads), fmt::format("{}{}", thread_id, statements));
}

Point any_cell(Draft& draft) {
    Point at;
    for (const int axis : draft.grid.axes()) {
        at[axis] =
            draft.dice.chance(30) ? extent(axis) + " / 2" : std::to_string(draft.dice.below(draft.grid.smallest[axis]));
    }
    return at;
}

std::string wavelet(Draft& draft) { return draft.need({"wavelet", draft.type, fmt::format("[{}]", step_limit), "in"}); }

/// In the working type of `as`.
std::string strength(Draft& draft, Kernel& kernel, const Element& as) {
    const int form = draft.dice.below(4);
    if (form == 0) return fmt::format("({})({} + 1) / 2", as.work, kernel.parameter("int", "t", "t"));
    const std::string array = wavelet(draft), pointer = fmt::format("const {}*", draft.type.name);
    if (form == 1) return converted(draft.type, as, kernel.parameter(draft.type.name, "strength", array + "[t]"));
    if (form == 2) return converted(draft.type, as, kernel.parameter(pointer, "strength", array + " + t") + "[0]");
    kernel.parameter("int", "t", "t");
    return converted(draft.type, as, kernel.parameter(pointer, array, array) + "[t]");
}

}  // namespace

std::string refresh_ghosts(Draft& draft, const Fields& fields) {
    draft.idioms.insert("border: ghost cells");
    if (draft.dice.chance(35)) {
        // Without the corners, no axis reads what another writes.
        Kernel kernel(draft, "ghosts");
        Faces all;
        for (const int axis : draft.grid.axes()) {
            const Faces two = faces(draft, kernel, fields, axis, false);
            all.threads = all.statements.empty() ? two.threads : fmt::format("max({}, {})", all.threads, two.threads);
            all.statements += two.statements;
        }
        return line_launch(kernel, all.threads, all.statements);
    }
    std::string launches;
    const bool with_corners = draft.dice.chance(70);
    for (const int axis : draft.grid.axes()) {
        Kernel kernel(draft, "ghosts");
        const Faces two = faces(draft, kernel, fields, axis, with_corners);
        launches += line_launch(kernel, two.threads, two.statements);
    }
    return launches;
}

std::string add_source(Draft& draft, const Field& field) {
    const Grid& grid = draft.grid;
    Point at = any_cell(draft);
    if (field.type.name == draft.type.name && draft.dice.chance(15)) {
        draft.idioms.insert("source: stored by the graph");
        return fmt::format("*({} + {}) = {}[t];\n", field.pointer,
                           grouped(grid.in_plane(grid.index(at), field.plane, std::to_string(field.planes))),
                           wavelet(draft));
    }
    Kernel kernel(draft, "source");
    const bool is_line = grid.rank > 1 && draft.dice.chance(20);
    const int axis = draft.dice.below(grid.rank);
    draft.idioms.insert(is_line ? "source: line" : "source: point");
    if (is_line) at[axis] = "id";
    std::string value = strength(draft, kernel, field.type);
    if (draft.dice.chance(70)) value += " + " + converted(field.type, field.type, kernel.read(field, at));
    const std::string store = fmt::format("{} = {};\n", kernel.written(field, at), draft.stored(field.type, value));
    if (is_line) return line_launch(kernel, extent(axis), fmt::format("if (id < {}) {}", extent(axis), store));
    return draft.dice.chance(70) ? kernel.finish("1, 1", store)
                                 : kernel.finish("1, 32", "if (threadIdx.x == 0) " + store);
}

std::string add_inner_source(Draft& draft, Kernel& kernel, const Sum& sum) {
    draft.idioms.insert("source: within a stage");
    const Point at = any_cell(draft);
    std::vector<std::string> conditions;
    for (const int axis : draft.grid.axes()) conditions.push_back(coordinate(axis) + " == " + at[axis]);
    if (conditions.size() > 1 && draft.dice.chance(30)) conditions.pop_back();
    return fmt::format("if ({}) {} += {};\n", fmt::join(conditions, " && "), sum.name,
                       strength(draft, kernel, sum.type));
}

}  // namespace cgc::test::random::stencils
