#include "tests/random/stencils/threads.hpp"

#include <fmt/ranges.h>

namespace cgc::test::random::stencils {
namespace {

std::string thread_number(int dimension) {
    return fmt::format("blockIdx.{0} * blockDim.{0} + threadIdx.{0}", coordinate(dimension));
}

std::string joined(const std::vector<std::string>& conditions, bool negated) {
    if (conditions.empty()) return negated ? "false" : "true";
    return fmt::format("{}", fmt::join(conditions, negated ? " || " : " && "));
}

void add_bounds(std::vector<std::string>& conditions, int axis, int low, int high, bool negated) {
    if (low != 0) conditions.push_back(fmt::format("{} {} {}", coordinate(axis), negated ? "<" : ">=", low));
    if (high >= 0)
        conditions.push_back(
            fmt::format("{} {} {}", coordinate(axis), negated ? ">=" : "<", plus(extent(axis), -high)));
}

class Spreader {
public:
    Spreader(Draft& draft, const Domain& domain)
        : draft_(draft), domain_(domain), style_(draft.style_dice(1)), axes_(draft.grid.axes()) {
        if (style_.chance(15)) std::ranges::reverse(axes_);
        if (style_.chance(35)) skipped_ = domain.margins;
        returns_early_ = style_.chance(50);
        is_flat_ = style_.chance(30);
        strides_ = style_.chance(is_flat_ ? 20 : 0) && !domain.is_partial;
        if (axes_.size() > 1 && style_.chance(axes_.size() == 3 ? 40 : 15)) {
            const int place = style_.chance(80) ? axes_.size() - 1 : 0;
            looped_ = axes_[place];
            axes_.erase(axes_.begin() + place);
        }
        is_halved_ = domain.is_coloured && !is_flat_ && looped_ < 0 && style_.chance(50);
        if (is_halved_) skipped_ = {};
    }

    Threads spread(std::string statements) {
        if (domain_.is_coloured && !is_halved_)
            statements = block(fmt::format("if (({}) % 2 == 0)", parity(-1)), statements);
        if (looped_ >= 0) {
            draft_.idioms.insert("threads: loop over an axis");
            statements =
                block(fmt::format("for (int {0} = {1}; {0} < {2}; {0}++)", coordinate(looped_),
                                  domain_.margins.low[looped_], plus(extent(looped_), -domain_.margins.high[looped_])),
                      statements);
        }
        return is_flat_ ? flat(guarded(statements)) : boxed(guarded(statements));
    }

private:
    /// Of the cells along an axis that get a thread.
    std::string count(int axis) const { return grouped(plus(extent(axis), -skipped_.low[axis] - skipped_.high[axis])); }

    std::string blocks(const std::string& threads, int size, bool is_last) const {
        if (domain_.is_partial && is_last) return fmt::format("max(1, {} * 2 / {})", threads, 3 * size);
        return fmt::format("ceil_div({}, {})", threads, size);
    }

    std::string parity(int without_axis) const {
        std::string sum = "colour";
        for (int axis = 0; axis < draft_.grid.rank; ++axis) sum += axis == without_axis ? "" : " + " + coordinate(axis);
        return sum;
    }

    std::string guarded(const std::string& statements) const {
        const bool negated = returns_early_ && !strides_;
        std::vector<std::string> conditions;
        for (const int axis : axes_) {
            const int high = domain_.margins.high[axis];
            add_bounds(conditions, axis, domain_.margins.low[axis] - skipped_.low[axis],
                       is_flat_ && high == skipped_.high[axis] ? -1 : high, negated);
        }
        if (conditions.empty()) return statements;
        return negated ? fmt::format("if ({}) return;\n{}", joined(conditions, true), statements)
                       : block(fmt::format("if ({})", joined(conditions, false)), statements);
    }

    Threads flat(const std::string& statements) {
        draft_.idioms.insert(strides_ ? "threads: grid-stride loop" : "threads: divide and remainder");
        std::string coordinates, quotient = "id", total;
        for (const int axis : axes_) {
            const std::string value = axis == axes_.back() ? quotient : fmt::format("{} % {}", quotient, count(axis));
            coordinates += fmt::format("const int {} = {};\n", coordinate(axis), plus(value, skipped_.low[axis]));
            total += (total.empty() ? "" : " * ") + count(axis);
            quotient = style_.chance(50) ? fmt::format("{} / {}", quotient, count(axis)) : "id / " + grouped(total);
        }
        const int size = style_.pick({64, 128, 192, 256, 256});
        if (strides_) {
            return {
                fmt::format("{}, {}", style_.pick({3, 16, 40}), size),
                block(fmt::format("for (int id = {}; id < {}; id += gridDim.x * blockDim.x)", thread_number(0), total),
                      coordinates + statements)};
        }
        return {fmt::format("{}, {}", blocks(total, size, true), size),
                fmt::format("const int id = {};\nif (id >= {}) return;\n{}{}", thread_number(0), total, coordinates,
                            statements)};
    }

    Threads boxed(const std::string& statements) {
        draft_.idioms.insert("threads: one for each cell of a box");
        using Sizes = std::vector<int>;
        const Sizes sizes = axes_.size() == 1 ? Sizes{style_.pick({32, 100, 128, 256})}
                            : axes_.size() == 2
                                ? style_.pick<Sizes>({{16, 16}, {32, 8}, {32, 4}, {8, 8}, {64, 1}, {12, 5}})
                                : style_.pick<Sizes>({{8, 8, 4}, {16, 4, 2}, {32, 4, 1}, {4, 4, 4}});
        std::vector<std::string> grid;
        std::string coordinates;
        for (size_t at = 0; at < axes_.size(); ++at) {
            const int axis = axes_[at];
            std::string value = plus(thread_number(at), skipped_.low[axis]), threads = count(axis);
            if (is_halved_ && at == 0) {
                value = fmt::format("2 * ({}) + (({}) & 1)", value, parity(axis));
                threads = fmt::format("({} + 1) / 2", threads);
            }
            coordinates.insert(0, fmt::format("const int {} = {};\n", coordinate(axis), value));
            grid.push_back(blocks(threads, sizes[at], at + 1 == axes_.size()));
        }
        return {fmt::format("dim3({}), dim3({})", fmt::join(grid, ", "), fmt::join(sizes, ", ")),
                coordinates + statements};
    }

    Draft& draft_;
    const Domain& domain_;
    Dice style_;
    std::vector<int> axes_;  ///< Those that threads are spread over, from the one of adjacent threads.
    int looped_ = -1;
    Margins skipped_;  ///< Margins that get no threads. The others are guarded.
    bool returns_early_, is_flat_, strides_, is_halved_;
};

}  // namespace

Threads spread(Draft& draft, const Domain& domain, const std::string& statements) {
    return Spreader(draft, domain).spread(statements);
}

std::string is_inside(const Grid& grid, const Margins& margins, bool negated) {
    std::vector<std::string> conditions;
    for (const int axis : grid.axes())
        add_bounds(conditions, axis, margins.low[axis], margins.high[axis] == 0 ? -1 : margins.high[axis], negated);
    return joined(conditions, negated);
}

}  // namespace cgc::test::random::stencils
