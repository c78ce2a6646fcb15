#include "tests/random/stencils/stage.hpp"

#include <utility>

#include "tests/random/stencils/between_steps.hpp"
#include "tests/random/stencils/near_miss.hpp"
#include "tests/random/stencils/threads.hpp"

namespace cgc::test::random::stencils {
namespace {

using Kind = Stage::Kind;

bool has(const Fields& fields, const Field& field) {
    return std::ranges::any_of(fields, [&](const Field& other) { return other.is(field); });
}

std::array<Border, 3> borders_of(Draft& draft, Kind kind) {
    std::array<Border, 3> borders = draft.borders;
    if (!draft.has_ghosts && draft.dice.chance(draft.variety))
        borders.fill(draft.dice.any_from(Border::guarded, Border::mirrored));
    for (int axis = 0; axis < 3 && kind == Kind::coloured; ++axis) {
        // The ends of an odd ring have the same colour.
        const bool is_even = draft.grid.largest[axis] % 2 == 0 && !draft.grid.is_bounded(axis);
        if (borders[axis] == Border::periodic && !is_even) borders[axis] = Border::clamped;
    }
    return borders;
}

class StageWriter {
public:
    StageWriter(Draft& draft, const Stage& stage)
        : draft_(draft),
          dice_(draft.dice),
          stage_(stage),
          kernel_(draft, stage.kind == Kind::copy ? "move" : "stage"),
          neighbours_(draft, kernel_, borders_of(draft, stage.kind)) {
        for (const Fields& fields : {stage.reads, stage.centres, draft.coefficients}) {
            for (const Field& field : fields) {
                if (field.unwritten.is_empty() && !has(stage.writes, field)) steady_.push_back(field);
            }
        }
        if (stage.kind != Kind::copy && dice_.chance(75) && can_have(draft.near_miss))
            miss_ = std::exchange(draft.near_miss, NearMiss::none);
        if (miss_ != NearMiss::none) draft.idioms.insert(fmt::format("near miss: {}", name_of(miss_)));
    }

    Sweep write() {
        const bool is_coloured = stage_.kind == Kind::coloured;
        if (is_coloured) kernel_.parameter("int", "colour", "colour");
        std::string body = stage_.kind == Kind::copy ? copies() : stage_.kind == Kind::lattice ? lattice() : updates();
        Domain domain{neighbours_.margins(), is_coloured, miss_ == NearMiss::partial_grid};
        for (int axis = 0; axis < draft_.grid.rank && draft_.has_ghosts && stage_.kind != Kind::copy; ++axis) {
            domain.margins.low[axis] = std::max(domain.margins.low[axis], draft_.grid.radius);
            domain.margins.high[axis] = std::max(domain.margins.high[axis], draft_.grid.radius);
        }
        const bool is_shifted = miss_ == NearMiss::shifted_store;
        if (!domain.margins.is_empty() && !is_shifted && stage_.kind != Kind::copy && dice_.chance(30)) {
            draft_.idioms.insert("border: set by the stage");
            body = block(fmt::format("if ({})", is_inside(draft_.grid, domain.margins, true)), edge_values()) +
                   block("else", body);
            domain.margins = {};
        }
        const Threads threads = spread(draft_, domain, kernel_.centre() + body);
        draft_.work += 4 + stage_.writes.size();
        return {kernel_.finish(threads.shape, threads.body), domain.margins,
                is_coloured || domain.is_partial || is_shifted || miss_ == NearMiss::conditional_store};
    }

private:
    bool can_have(NearMiss miss) const {
        if (miss != NearMiss::shifted_store) return !reads_a_field(miss) || !steady_.empty();
        return std::ranges::none_of(stage_.writes, [&](const Field& field) { return has(stage_.centres, field); });
    }

    std::string copies() {
        std::string text;
        for (size_t at = 0; at < stage_.writes.size(); ++at) {
            const Field& to = stage_.writes[at];
            const std::string value = neighbours_.read(stage_.centres[at], {}, {to.type.name, to.type.name});
            text += fmt::format("{} = {};\n", kernel_.written(to, here()), value);
        }
        return text;
    }

    std::string edge_values() {
        std::string text;
        for (const Field& field : stage_.writes) {
            const bool passes = !steady_.empty() && dice_.chance(70);
            const Field from = passes ? dice_.pick(steady_) : field;
            const std::string value = passes ? converted(from.type, field.type, kernel_.read(from, here())) : "1";
            text += fmt::format("{} = {};\n", kernel_.written(field, here()), draft_.stored(field.type, value));
        }
        return text;
    }

    std::string add_centre(const Sum& sum, const Field& field) {
        ++draft_.work;
        return fmt::format("{} += {} * {};\n", sum.name, weight(draft_, sum), neighbours_.read(field, {}, sum.type));
    }

    /// What a sum may have besides neighbours. The near miss goes to the first.
    std::string extras(const Sum& sum) {
        std::string text;
        for (const Field& field : draft_.coefficients) {
            if (dice_.chance(40)) continue;
            draft_.idioms.insert("fields: coefficients");
            if (dice_.chance(25)) {
                text += add_neighbours(draft_, neighbours_, {sum.name, sum.type, 0.1}, field);
            } else {
                const std::string value = neighbours_.read(field, {}, sum.type);
                text += sum.type.is_floating()
                            ? fmt::format("{} *= {} + {} / 16;\n", sum.name, sum.type.literal(0.9375), value)
                            : fmt::format("{} *= {} | 1;\n", sum.name, value);
            }
        }
        if (std::exchange(has_extras_, true)) return text;
        if (std::exchange(draft_.has_inner_source, false)) text += add_inner_source(draft_, kernel_, sum);
        if (reads_a_field(miss_))
            text += add_stray_read(draft_, kernel_, miss_, {sum.name, sum.type, 0.03}, dice_.pick(steady_));
        if (miss_ == NearMiss::atomic) text += tally(draft_, kernel_, sum);
        return text;
    }

    std::string store(const Field& field, const Sum& sum, bool accumulates) {
        std::string value = sum.name;
        if (!sum.type.is_floating()) {
            value = fmt::format(fmt::runtime(dice_.pick({"{0}", "{0} ^ {0} >> 5", "{0} + {0} / 3"})), value);
        } else if (draft_.is_chaotic) {
            value = fmt::format("{0} - floor{1}({0})", value, sum.type.suffix());
        }
        Point at = here();
        if (miss_ == NearMiss::shifted_store) at[0] = "(x + 1) % nx";
        std::string text = fmt::format("{} {} {};\n", kernel_.written(field, at), accumulates ? "+=" : "=",
                                       draft_.stored(field.type, value));
        if (miss_ != NearMiss::conditional_store) return text;
        return fmt::format("if ({} % 3 != 0) {}", key(sum.type, sum.name), text);
    }

    std::string updates() {
        std::string text, late_stores;
        const bool stores_late = dice_.chance(50);
        for (size_t at = 0; at < stage_.writes.size(); ++at) {
            const Field& target = stage_.writes[at];
            // Signed integers mustn't overflow. Floating-point values grow, but too slowly to.
            const bool accumulates =
                has(stage_.centres, target) && target.type.name != "int" && !draft_.is_tame && dice_.chance(50);
            const auto is_left_out = [&](const Field&) { return at != 0 && dice_.chance(50); };
            Fields reads = stage_.reads, centres = stage_.centres;
            std::erase_if(reads, is_left_out);
            std::erase_if(centres,
                          [&](const Field& field) { return field.is(target) ? accumulates : is_left_out(field); });
            if (reads.empty() && !stage_.reads.empty()) reads = {stage_.reads[at % stage_.reads.size()]};

            const size_t parts = reads.size() + centres.size() + (stage_.kind == Kind::coloured);
            const Sum sum{fmt::format("v{}", at), target.type, (accumulates ? 0.05 : 1.0) / std::max<size_t>(parts, 1)};
            text += fmt::format("{} {} = 0;\n", sum.type.work, sum.name);
            if (stage_.kind == Kind::coloured) text += add_adjacent(draft_, neighbours_, sum, target);
            for (const Field& field : reads) text += add_neighbours(draft_, neighbours_, sum, field);
            for (const Field& field : centres) text += add_centre(sum, field);
            text += extras(sum);
            (stores_late ? late_stores : text) += store(target, sum, accumulates);
        }
        return text + late_stores;
    }

    std::string lattice() {
        Field from = stage_.reads.front(), to = stage_.writes.front();
        from.plane = to.plane = "k";
        const std::string count = std::to_string(from.planes), work = to.type.work;
        const Table table = any_table(draft_, from.planes);
        const Sum density{"density", to.type, 0.5}, moved{"moved", to.type, 0.5};
        draft_.work += 2 * from.planes;

        std::string text = fmt::format("{}{} f[{}], density = 0;\n", table.definitions, work, count);
        const std::string value = neighbours_.read(from, table.offsets, to.type);
        text += counted_loop(
            "k", count,
            fmt::format("f[k] = {};\ndensity += {} * f[k];\n", value, weight(draft_, density, from.planes)));
        text += extras(density);
        const std::string relaxed = fmt::format("const {} moved = density + {} * f[k];\n", work, weight(draft_, moved));
        return text + counted_loop("k", count, relaxed + store(to, moved, false));
    }

    Draft& draft_;
    Dice& dice_;
    const Stage& stage_;
    Kernel kernel_;
    Neighbours neighbours_;
    Fields steady_;  ///< Fields that may be read anywhere.
    NearMiss miss_ = NearMiss::none;
    bool has_extras_ = false;
};

}  // namespace

Sweep add_stage(Draft& draft, const Stage& stage) { return StageWriter(draft, stage).write(); }

}  // namespace cgc::test::random::stencils
