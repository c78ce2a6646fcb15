#include "compiler/signature/formula.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

namespace cgc::signature {
namespace {

/// It holds any extent exactly. What is fitted with it is tested with integers afterwards.
using Real = long double;
/// A coefficient for each list of powers.
using Polynomial = std::map<std::vector<int>, Real>;

constexpr size_t highest_degree = 3;
constexpr size_t most_samples = 64;
constexpr int64_t largest_divisor = 1 << 16;
constexpr Real negligible = 1e-3;

/// The values of one size that the polynomial goes through.
struct Axis {
    size_t size = 0;
    std::vector<int64_t> values;
};

/// The coefficients, from the lowest power, of the polynomial that is 1 at one of the values and 0 at the others.
std::vector<Real> lagrange_basis(const std::vector<int64_t>& values, int64_t chosen) {
    std::vector<Real> coefficients{1};
    for (const int64_t other : values) {
        if (other == chosen) continue;
        coefficients.insert(coefficients.begin(), 0);
        for (size_t i = 0; i < coefficients.size(); ++i) {
            const Real higher = i + 1 < coefficients.size() ? coefficients[i + 1] : 0;
            coefficients[i] = (coefficients[i] - other * higher) / (chosen - other);
        }
    }
    return coefficients;
}

std::optional<Polynomial> interpolate(const Samples& samples, const Sizes& point, std::span<const Axis> axes) {
    if (axes.empty()) {
        const std::optional<int64_t> sample = samples(point);
        return sample ? std::optional(Polynomial{{std::vector<int>(point.size()), *sample}}) : std::nullopt;
    }
    const Axis& axis = axes.front();
    Polynomial sum;
    for (const int64_t value : axis.values) {
        const std::optional<Polynomial> rest = interpolate(samples, with(point, axis.size, value), axes.subspan(1));
        if (!rest) return std::nullopt;
        const std::vector<Real> basis = lagrange_basis(axis.values, value);
        for (const auto& [powers, coefficient] : *rest) {
            std::vector<int> raised = powers;
            for (const Real factor : basis) {
                sum[raised] += coefficient * factor;
                ++raised[axis.size];
            }
        }
    }
    return sum;
}

Real monomial(const std::vector<int>& powers, const Sizes& sizes) {
    Real product = 1;
    for (size_t i = 0; i < powers.size(); ++i) product *= std::pow(static_cast<Real>(sizes[i]), powers[i]);
    return product;
}

bool passes_through(const Polynomial& polynomial, const Sizes& sizes, int64_t sample) {
    Real sum = 0;
    for (const auto& [powers, coefficient] : polynomial) sum += coefficient * monomial(powers, sizes);
    return std::abs(sum - sample) < negligible;
}

/// Takes more values until those so far predict the next.
std::optional<Axis> find_axis(const Samples& samples, const Sizes& base, size_t size) {
    const int64_t first = base[size];
    Axis axis{size, {first}};
    for (const int64_t value : {2 * first, 4 * first, 8 * first, 16 * first, first / 2, first / 4, first / 8}) {
        const Sizes point = with(base, size, value);
        const std::optional<int64_t> sample = value > 0 && value != first ? samples(point) : std::nullopt;
        if (!sample) continue;
        const std::optional<Polynomial> so_far = interpolate(samples, base, {&axis, 1});
        if (so_far && passes_through(*so_far, point, *sample)) return axis;
        axis.values.push_back(value);
        if (axis.values.size() > highest_degree + 1) break;
    }
    // If the function takes no other value, the extent can't depend on it.
    return axis.values.size() == 1 ? std::optional(axis) : std::nullopt;
}

std::optional<Formula> as_formula(const Polynomial& polynomial, const Sizes& base) {
    Formula formula{.multiples = std::vector<int64_t>(base.size(), 1)};
    for (const auto& [powers, coefficient] : polynomial) {
        if (std::abs(coefficient * monomial(powers, base)) < negligible) continue;
        const auto is_whole = [](Real number) {
            return std::abs(number - std::round(number)) < 1e-6 && std::abs(number) > 0.5;
        };
        int64_t divisor = 1;
        while (divisor <= largest_divisor && !is_whole(coefficient * divisor)) ++divisor;
        if (divisor > largest_divisor || (divisor > 1 && coefficient < 0)) return std::nullopt;
        formula.terms.push_back({powers, std::llround(coefficient * divisor), divisor});
    }
    const auto rank = [](const Formula::Term& term) {
        return std::tuple(std::reduce(term.powers.begin(), term.powers.end()), term.factor > 0, term.powers);
    };
    std::ranges::sort(formula.terms, std::greater(), rank);
    return formula;
}

/// A kernel with no guard reaches to the end of its last block.
Formula in_whole_blocks(Formula formula, const Samples& samples, const Sizes& base, const std::vector<Axis>& axes) {
    const Formula plain = formula;
    for (const Axis& axis : axes) {
        const int64_t first = base[axis.size];
        const std::optional<int64_t> sample = samples(with(base, axis.size, first + 1));
        for (int64_t multiple = 1; sample && multiple <= first; multiple *= 2) {
            if (plain.at(with(base, axis.size, first + multiple)) == *sample) formula.multiples[axis.size] = multiple;
        }
    }
    return formula;
}

}  // namespace

Sizes with(Sizes sizes, size_t index, int64_t value) {
    sizes[index] = value;
    return sizes;
}

ir::Wide Formula::at(const Sizes& sizes) const {
    ir::Interval sum = ir::Interval::point(0);  // It saturates.
    for (const Term& term : terms) {
        ir::Interval product = ir::Interval::point(term.factor);
        for (size_t i = 0; i < term.powers.size(); ++i) {
            for (int power = 0; power < term.powers[i]; ++power)
                product = product * ir::Interval::point(ir::ceil_div(sizes[i], multiples[i]) * multiples[i]);
        }
        sum = sum + ir::Interval::point((rounds_up ? ir::ceil_div : ir::floor_div)(product.high, term.divisor));
    }
    return sum.high;
}

std::string Formula::text(const Draft& draft) const {
    std::string sum;
    for (const Term& term : terms) {
        int64_t factor = std::abs(term.factor);
        std::vector<std::string> parts;
        for (size_t i = 0; i < term.powers.size(); ++i) {
            const std::string& name = draft.parameters[i].name;
            for (int power = 0; power < term.powers[i]; ++power) {
                parts.push_back(multiples[i] == 1 ? name : fmt::format("ceil_div({}, {})", name, multiples[i]));
                factor *= multiples[i];
            }
        }
        const int64_t common = std::gcd(factor, term.divisor), divisor = term.divisor / common;
        if (factor != common || parts.empty()) parts.insert(parts.begin(), fmt::to_string(factor / common));
        std::string product = fmt::to_string(fmt::join(parts, " * "));
        if (divisor > 1)
            product = rounds_up ? fmt::format("ceil_div({}, {})", product, divisor)
                                : fmt::format("{} / {}", product, divisor);
        sum += (term.factor < 0 ? (sum.empty() ? "-" : " - ") : (sum.empty() ? "" : " + ")) + product;
    }
    return sum.empty() ? "0" : sum;
}

bool Formula::is_constant() const {
    return std::ranges::all_of(
        terms, [](const Term& term) { return std::reduce(term.powers.begin(), term.powers.end()) == 0; });
}

std::vector<Formula> fit(const Samples& samples, const Sizes& base, const std::vector<size_t>& varied) {
    std::vector<Axis> axes;
    size_t count = 1;
    for (const size_t size : varied) {
        std::optional<Axis> axis = find_axis(samples, base, size);
        if (!axis) return {};
        count *= axis->values.size();
        if (count > most_samples) return {};
        if (axis->values.size() > 1) axes.push_back(std::move(*axis));
    }
    const std::optional<Polynomial> polynomial = interpolate(samples, base, axes);
    const std::optional<Formula> formula = polynomial ? as_formula(*polynomial, base) : std::nullopt;
    if (!formula) return {};
    Formula rounded_down = *formula;
    rounded_down.rounds_up = false;
    return {*formula, rounded_down, in_whole_blocks(*formula, samples, base, axes)};
}

}  // namespace cgc::signature
