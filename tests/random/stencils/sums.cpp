#include "tests/random/stencils/sums.hpp"

#include <fmt/ranges.h>

namespace cgc::test::random::stencils {
namespace {

int any_distance(Draft& draft) { return draft.dice.below(2 * draft.grid.radius + 1) - draft.grid.radius; }

Offsets along(int axis, const Offset& offset) {
    Offsets offsets;
    offsets[axis] = offset;
    return offsets;
}

std::vector<Offsets> star(int rank, int radius) {
    std::vector<Offsets> points;
    for (int axis = 0; axis < rank; ++axis) {
        for (int distance = -radius; distance <= radius; ++distance) {
            if (distance != 0) points.push_back(along(axis, distance));
        }
    }
    return points;
}

std::string written_out(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field,
                        const std::vector<Offsets>& points) {
    std::string text, previous;
    for (const Offsets& point : points) {
        const std::string value = neighbours.read(field, point, sum.type);
        std::string term = value;
        if (!previous.empty() && draft.dice.chance(12)) {
            const char* form = draft.dice.pick({"({0} - {1}) / 2", "({0} < {1} ? {0} : {1})"});
            term = fmt::format(fmt::runtime(form), value, previous);
        }
        text += fmt::format("{} += {} * {};\n", sum.name, weight(draft, sum, points.size()), term);
        previous = value;
    }
    draft.work += points.size();
    return text;
}

/// Over a line or a box.
std::string window(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field) {
    draft.idioms.insert("offsets: loops over a window");
    const Grid& grid = draft.grid;
    const int radius = grid.radius;
    const bool is_box = radius <= 4 - grid.rank && draft.dice.chance(50);
    const std::vector<int> axes = is_box ? grid.axes() : std::vector{draft.dice.below(grid.rank)};
    Offsets offsets;
    int count = 1;
    for (const int axis : axes) {
        offsets[axis] = {"d" + coordinate(axis), -radius, radius};
        count *= 2 * radius + 1;
    }
    // The weights are uneven, so that a window that is the wrong way round gives another sum.
    const std::string first = weight(draft, sum, count), second = weight(draft, sum, count);
    std::string text = fmt::format("{} += ({} < 0 ? {} : {}) * {};\n", sum.name, offsets[axes[0]].text, first, second,
                                   neighbours.read(field, offsets, sum.type));
    for (const int axis : axes)
        text = block(fmt::format("for (int {0} = -{1}; {0} <= {1}; {0}++)", offsets[axis].text, radius), text);
    draft.work += count;
    return text;
}

std::string tabled(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field) {
    const int count = 2 + draft.dice.below(7);
    const Table table = any_table(draft, count);
    const std::string term = fmt::format("{} += {} * {};\n", sum.name, weight(draft, sum, count),
                                         neighbours.read(field, table.offsets, sum.type));
    draft.work += count;
    return table.definitions + (draft.dice.chance(50) ? "#pragma unroll\n" : "") +
           counted_loop("k", std::to_string(count), term);
}

}  // namespace

std::string weight(Draft& draft, const Sum& sum, int count) {
    if (!sum.type.is_floating()) return fmt::format("{}u", 1 + 2 * draft.dice.below(12));
    const double part = (80 + draft.dice.below(20)) / 100.0;
    if (draft.is_chaotic) return sum.type.literal(draft.dice.chance(30) ? -part : 1.5 * part);
    return sum.type.literal(sum.share * part / count);
}

Table any_table(Draft& draft, int count) {
    const std::string kind =
        draft.dice.pick({"__constant__", "__constant__ const", "__device__ constexpr", "constexpr"});
    draft.idioms.insert(fmt::format("offsets: {} table", kind));
    Table table;
    for (int axis = 0; axis < draft.grid.rank; ++axis) {
        std::vector<int> values(count);
        for (int& value : values) value = any_distance(draft);
        const std::string name = draft.new_name("table_" + coordinate(axis));
        const std::string definition =
            fmt::format("{} int {}[{}] = {{{}}};", kind, name, count, fmt::join(values, ", "));
        if (kind == "constexpr") {
            table.definitions += definition + "\n";
        } else {
            draft.code += fmt::format("cuda {{ {} }}\n", definition);
        }
        table.offsets[axis] = {name + "[k]", std::ranges::min(values), std::ranges::max(values)};
    }
    return table;
}

std::string add_neighbours(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field) {
    const Grid& grid = draft.grid;
    const int form = draft.dice.below(100);
    if (form < 15) return window(draft, neighbours, sum, field);
    if (form < 27) return tabled(draft, neighbours, sum, field);
    std::vector<Offsets> points;
    if (form < 55) {
        points = star(grid.rank, grid.radius);
    } else if (form < 80) {
        const int axis = draft.dice.below(grid.rank);
        points = {along(axis, draft.dice.pick({-1, 1, -grid.radius, grid.radius}))};
    } else {
        points.resize(1 + draft.dice.below(5));
        for (Offsets& point : points) {
            for (int axis = 0; axis < grid.rank; ++axis) point[axis] = any_distance(draft);
        }
    }
    if (draft.dice.chance(80)) points.emplace_back();
    return written_out(draft, neighbours, sum, field, points);
}

std::string add_adjacent(Draft& draft, Neighbours& neighbours, const Sum& sum, const Field& field) {
    return written_out(draft, neighbours, sum, field, star(draft.grid.rank, 1));
}

}  // namespace cgc::test::random::stencils
