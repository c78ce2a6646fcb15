#include "compiler/analysis/domain.hpp"

#include <set>

namespace cgc::analysis {
namespace {

using Digit = Domain::Digit;
using ir::Expr;
using ir::Op;

constexpr Wide most_elements = Wide{1} << 48;

/// How many values the launch gives an index.
Expr capacity_of(const Binding& binding, const Digit& digit) {
    if (digit.kind == Digit::Kind::global) return threads_along(binding, digit.axis);
    return digit.kind == Digit::Kind::block ? binding.launch.grid[digit.axis]
                                            : binding.graph.exprs.integer(binding.launch.block[digit.axis]);
}

/// The greater of a value and 0, as an i64 that is the same Expr however the value's sums and products were written.
Expr as_count(Binding& binding, Expr value) {
    ir::ExprPool& exprs = binding.graph.exprs;
    Expr wide = exprs.convert(value, ir::ScalarType::i64);
    if (exprs.known(value) == ir::Known::launch) {
        Evaluator evaluator(binding);
        const std::optional<Expr> normal = evaluator.uniform(evaluator.exact(wide));
        if (normal && exprs.range(*normal).high <= exprs.range(wide).high) wide = *normal;
    }
    return exprs.binary(Op::max, wide, exprs.integer(0));
}

/// Gives digits that have their radices and extents their weights.
Domain weigh(Binding& binding, std::vector<Digit> digits) {
    Expr weight = binding.graph.exprs.integer(1);
    for (Digit& digit : digits) {
        digit.weight = weight;
        weight =
            as_count(binding, binding.graph.exprs.binary(Op::multiply, weight, digit.radix.value_or(digit.extent)));
    }
    return {std::move(digits), weight, binding.launch.grid};
}

/// The values that `limit` is no more than, given that it is positive: itself, and what it is the least of.
std::vector<Expr> ceilings_of(const ir::ExprPool& exprs, Expr limit) {
    constexpr size_t most = 8;
    std::vector<Expr> ceilings{limit};
    for (size_t i = 0; i < ceilings.size() && ceilings.size() < most; ++i) {
        const ir::ExprNode node = exprs[ceilings[i]];
        if (node.op == Op::min) ceilings.insert(ceilings.end(), {node.operands[0], node.operands[1]});
        if (node.op == Op::max && exprs.as_integer(node.operands[1]) == 0) ceilings.push_back(node.operands[0]);
    }
    return ceilings;
}

class DomainFinder {
public:
    DomainFinder(Binding& binding, const std::vector<Evaluator*>& effects, Numbering numbering)
        : binding_(binding), exprs_(binding.graph.exprs), effects_(effects), numbering_(numbering) {}

    /// Gives the digits the weights that they have in the address of `store`, if those number each thread once.
    /// Without a store, the indices count from x to z.
    std::optional<Domain> find(const Store* store) {
        std::optional<std::vector<Index>> indices = find_indices(store);
        if (!indices) return std::nullopt;
        if (store) std::ranges::sort(*indices, {}, [&](const Index& i) { return exprs_.range(i.step).high; });

        const auto is_late = [&](Expr value) { return !exprs_.as_integer(value); };
        const bool is_line = indices->size() == 1 && indices->front().digit.kind == Digit::Kind::global &&
                             indices->front().digit.axis == 0;
        // Where all else is fixed, constant extents give more than those known at launch.
        const bool uses_limits = is_line || std::ranges::any_of(binding_.launch.grid, is_late) ||
                                 std::ranges::any_of(*indices, is_late, &Index::step);
        std::vector<Digit> digits;
        Interval threads = Interval::point(1);
        for (Index& index : *indices) {
            index.digit.extent = extent_of(index, uses_limits, indices->size() == 1);
            threads = threads * Interval::point(is_line ? index.most : exprs_.range(index.digit.extent).high);
            digits.push_back(index.digit);
        }
        if (threads.high >= most_elements) return std::nullopt;
        for (size_t i = 0; i + 1 < digits.size(); ++i) digits[i].radix = digits[i].extent;
        if (store && digits.size() > 1 && !take_radices(digits, *indices, threads.high)) return std::nullopt;
        return weigh(binding_, std::move(digits));
    }

private:
    struct Index {
        Digit digit;
        Wide most = 1;  ///< No thread has an effect unless its index is below this.
        Expr step;      ///< What the store's address gains with it.
    };

    /// Leaves out those that are 0 wherever a thread has an effect, unless the launch may lack even that one value.
    std::optional<std::vector<Index>> find_indices(const Store* store) const {
        const auto step_of = [&](AtomId atom) {
            return store ? store->place->facts.factor_out(store->offset, atom).whole : Linear{1};
        };
        std::vector<Index> indices;
        const auto add = [&](Digit digit, const Linear& step) {
            Wide most = 1;
            digit.first = effects_.empty() ? 0 : Interval::infinity;
            for (const Evaluator* place : effects_) {
                const Interval range = place->facts.bounds(form_of(binding_, digit));
                most = std::max(most, range.high + 1);
                digit.first = std::clamp<Wide>(range.low, 0, digit.first);
            }
            if (numbering_ == Numbering::box && repeats_along(digit.axis)) most = 1;
            if (most == 1 && exprs_.range(capacity_of(binding_, digit)).low > 0) return true;
            const std::optional<Expr> value = store ? store->place->uniform(step) : exprs_.integer(1);
            if (!value || exprs_.known(*value) == ir::Known::device || exprs_.range(*value).high <= 0) return false;
            indices.push_back({digit, most, *value});
            return true;
        };
        for (int axis = 0; axis < 3; ++axis) {
            const uint32_t threads = binding_.launch.block[axis];
            const Linear by_thread = step_of(axis), by_block = step_of(3 + axis);
            const bool is_global =
                !store || by_block == by_thread * threads || exprs_.range(binding_.launch.grid[axis]).high <= 1;
            const bool is_added =
                is_global ? add({Digit::Kind::global, axis}, by_thread)
                          : add({Digit::Kind::thread, axis}, by_thread) && add({Digit::Kind::block, axis}, by_block);
            if (!is_added) return std::nullopt;
        }
        return indices;
    }

    /// Threads that can't tell each other apart race to store the same. One alone does what all would do in step.
    bool repeats_along(int axis) const {
        return !binding_.summary.reads_axis[axis] && binding_.summary.other_effects.empty() &&
               std::ranges::all_of(binding_.summary.accesses, &Access::is_plain);
    }

    Expr extent_of(const Index& index, bool uses_limits, bool is_alone) const {
        const Expr capacity = capacity_of(binding_, index.digit);
        if (const std::optional<Expr> limit = uses_limits ? find_limit(index.digit, is_alone) : std::nullopt) {
            const Expr count = as_count(binding_, *limit);
            return covers(binding_, capacity, count) ? count
                                                     : as_count(binding_, exprs_.binary(Op::min, count, capacity));
        }
        // Launches with equal grids then have equal counts.
        if (is_alone && index.most > 1 && !exprs_.as_integer(capacity)) return as_count(binding_, capacity);
        return as_count(binding_, exprs_.binary(Op::min, capacity, exprs_.integer(static_cast<int64_t>(index.most))));
    }

    /// A value that a guard keeps the index below wherever a thread has an effect. It is known at launch, unless it
    /// ends a grid-stride loop, whose grid says nothing of its count.
    std::optional<Expr> find_limit(const Digit& digit, bool is_alone) const {
        const bool may_be_late = is_alone && binding_.summary.stride_loop;
        if (effects_.empty()) return std::nullopt;
        Evaluator& first = *effects_.front();
        const Linear index = form_of(binding_, digit);
        for (const Linear& limit : first.facts.limits(index)) {
            if (limit == first.exact(capacity_of(binding_, digit))) continue;
            const std::optional<Expr> value = as_passed(first, limit);
            if (!value || (exprs_.known(*value) == ir::Known::device && !may_be_late)) continue;
            const auto is_below = [&](Evaluator* place) {
                return place->facts.bounds(place->facts.settled(index) - place->exact(*value)).high < 0;
            };
            if (std::ranges::all_of(effects_, is_below)) return value;
        }
        return std::nullopt;
    }

    /// Prefers an argument with this value. Where a thread runs, max(h, 0) * max(w, 0) has become h * w, which would be
    /// a poor count for other launches.
    std::optional<Expr> as_passed(Evaluator& evaluator, const Linear& form) const {
        for (const ir::Argument& argument : binding_.launch.arguments) {
            for (const auto& [offset, value] : argument.fields) {
                const bool is_number = !format::is_floating(exprs_.type(value)) &&
                                       Interval::of_bits(64, true).contains(exprs_.range(value));
                if (is_number && evaluator.exact(value) == form) return value;
            }
        }
        return evaluator.uniform(form);
    }

    /// Makes each radix the ratio of two steps. False unless each is at least its extent whenever there is a thread.
    bool take_radices(std::vector<Digit>& digits, const std::vector<Index>& indices, Wide threads) const {
        Evaluator evaluator(binding_);
        evaluator.assume_launched();
        for (const Digit& digit : digits) evaluator.assume_positive(digit.extent);
        Interval elements = exprs_.range(digits.back().extent);
        for (size_t i = 0; i + 1 < digits.size(); ++i) {
            const Linear step = evaluator.exact(indices[i].step);
            if (step == Linear{}) return false;
            const auto [ratio, rest] = evaluator.facts.divide(evaluator.exact(indices[i + 1].step), step);
            const std::optional<Expr> radix = evaluator.uniform(ratio);
            const auto fits = [&](Expr extent) {
                return evaluator.facts.bounds(ratio - evaluator.exact(extent)).low >= 0;
            };
            if (rest != Linear{} || !radix || std::ranges::none_of(ceilings_of(exprs_, digits[i].extent), fits))
                return false;
            if (ratio != evaluator.exact(digits[i].extent)) digits[i].radix = as_count(binding_, *radix);
            elements = elements * exprs_.range(*digits[i].radix);
        }
        // Far more elements than threads would waste more than fusing gains.
        return elements.high <= (numbering_ == Numbering::box ? most_elements : 2 * threads);
    }

    Binding& binding_;
    ir::ExprPool& exprs_;
    const std::vector<Evaluator*>& effects_;
    Numbering numbering_;
};

/// The loop's first index past the thread's own, if its step is the number of threads.
std::optional<Wide> stride_loop_start(Binding& binding) {
    const StrideLoop& loop = *binding.summary.stride_loop;
    Evaluator evaluator(binding);
    const Linear start = evaluator.exact(loop.start, true) - evaluator.global_index(0);
    const Linear threads = evaluator.exact(binding.launch.grid[0]) * binding.launch.block[0];
    if (!start.is_constant() || start.constant < 0 || evaluator.exact(loop.step, true) != threads) return std::nullopt;
    evaluator.value(loop.counter);
    const bool never_wraps = binding.loops[binding.summary.terms[loop.counter].value].counters.contains(loop.counter);
    return never_wraps ? std::optional(start.constant) : std::nullopt;
}

}  // namespace

Linear form_of(const Binding& binding, const Digit& digit) {
    Linear thread = Linear::of(digit.axis), block = Linear::of(3 + digit.axis);
    if (digit.kind == Digit::Kind::global) return add_multiple(thread, block, binding.launch.block[digit.axis]);
    return digit.kind == Digit::Kind::thread ? thread : block;
}

Expr threads_along(const Binding& binding, int axis) {
    ir::ExprPool& exprs = binding.graph.exprs;
    return exprs.binary(Op::multiply, binding.launch.grid[axis], exprs.integer(binding.launch.block[axis]));
}

bool covers(Binding& binding, Expr available, Expr needed) {
    Evaluator evaluator(binding);
    evaluator.assume_positive(needed);
    const Linear least = evaluator.exact(needed);
    return evaluator.facts.bounds(evaluator.exact(available) - least).low >= 0;
}

std::optional<Domain> find_domain(Binding& binding, const std::vector<Evaluator*>& effects,
                                  const std::vector<Store>& stores, Numbering numbering) {
    if (const std::optional<ir::Reduction>& reduction = binding.launch.reduction) {
        const Expr count = as_count(binding, reduction->count);
        ir::ExprPool& exprs = binding.graph.exprs;
        const auto most = static_cast<int64_t>(std::min(exprs.range(count).high, most_elements));
        return Domain{{{.weight = exprs.integer(1), .extent = exprs.integer(most)}}, count, binding.launch.grid};
    }
    DomainFinder finder(binding, effects, numbering);
    std::set<decltype(Linear::terms)> tried;  // Stores that differ by a constant give the same digits.
    for (const Store& store : stores) {
        if (!tried.insert(store.offset.terms).second) continue;
        if (std::optional<Domain> domain = finder.find(&store)) return domain;
    }
    return finder.find(nullptr);
}

Domain close_gaps(Binding& binding, const Domain& domain) {
    std::vector<Digit> digits = domain.digits;
    for (Digit& digit : digits) {
        if (digit.radix) digit.radix = digit.extent;
    }
    return weigh(binding, std::move(digits));
}

Owner enter(Evaluator& evaluator, const Binding& binding, const Domain& domain) {
    const auto assume_below = [&](const Linear& form, Expr limit) {
        evaluator.assume_positive(limit);
        for (const Expr ceiling : ceilings_of(binding.graph.exprs, limit))
            evaluator.facts.assume(form - evaluator.exact(ceiling), {-Interval::infinity, -1});
    };
    Owner element;
    std::array<bool, index_atom_count> is_used{};
    for (const Digit& digit : domain.digits) {
        const Linear& form = element.digits.emplace_back(form_of(binding, digit));
        for (const auto& [atom, factor] : form.terms) is_used[atom] = true;
        assume_below(form, digit.extent);
        if (!digit.radix) continue;
        evaluator.assume_positive(*digit.radix);
        element.radices.push_back(evaluator.exact(*digit.radix));
    }
    for (AtomId atom = 0; atom < index_atom_count; ++atom) {
        if (!is_used[atom]) evaluator.facts.assume(Linear::of(atom), Interval::point(0));
    }
    for (size_t i = element.digits.size(); i-- > 0;) {
        if (i < element.radices.size()) element.number = evaluator.product(element.number, element.radices[i]);
        element.number = element.number + element.digits[i];
    }
    // Only a reduction's count says more than its extents do.
    if (binding.launch.reduction) assume_below(element.number, domain.count);
    return element;
}

bool is_dense(const Domain& domain) { return std::ranges::none_of(domain.digits, &Digit::has_gaps); }

std::optional<ir::Launch> one_trip_per_thread(Binding& binding) {
    ir::ExprPool& exprs = binding.graph.exprs;
    const ir::Launch& launch = binding.launch;
    const bool is_line = launch.block[1] * launch.block[2] == 1 && exprs.as_integer(launch.grid[1]) == 1 &&
                         exprs.as_integer(launch.grid[2]) == 1;
    if (!binding.summary.stride_loop || !is_line) return std::nullopt;
    const std::optional<Wide> start = stride_loop_start(binding);
    if (!start) return std::nullopt;

    const StrideLoop& loop = *binding.summary.stride_loop;
    Evaluator inside(binding);
    inside.assume(binding.summary.terms[loop.counter].detail);
    inside.assume(loop.condition);
    const Wide blocks = ir::ceil_div(inside.facts.bounds(inside.exact(loop.counter, true)).high + 1, launch.block[0]);
    if (inside.facts.contradictory() || blocks < 1 || blocks > INT32_MAX) return std::nullopt;

    ir::Launch flat = launch;
    flat.grid[0] = exprs.integer(static_cast<int64_t>(blocks));
    Binding rebound{binding.graph, binding.summary, flat};
    return stride_loop_start(rebound) == start ? std::optional(flat) : std::nullopt;
}

}  // namespace cgc::analysis
