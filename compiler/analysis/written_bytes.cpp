#include "compiler/analysis/written_bytes.hpp"

namespace cgc::analysis {
namespace {

using ir::Interval, ir::Op, ir::Wide;

/// Forgetting is safe, and keeps a long list of nodes from taking quadratic time.
constexpr size_t most_runs = 32;
/// A sum with more terms, or a product with more factors, counts as one value.
constexpr size_t most_terms = 16;

}  // namespace

Polynomial::Polynomial(Wide constant) : constant_(constant) {}

Polynomial::Polynomial(const ir::ExprPool& exprs, ir::Expr value, int depth) {
    const ir::ExprNode node = exprs[value];
    const auto operand = [&](int which) { return Polynomial(exprs, node.operands[which], depth - 1); };
    const Interval a = exprs.range(node.operands[0]), b = exprs.range(node.operands[1]);
    const auto is_exact = [&](Op op, Interval result) {
        return node.op == op && depth > 0 && !format::is_floating(exprs.type(node.operands[0])) &&
               Interval::of_type(node.type).contains(result);
    };
    if (exprs.as_integer(value)) {
        constant_ = exprs.range(value).low;
        return;
    }
    std::optional<Polynomial> expanded;
    if (is_exact(Op::convert, a)) expanded = operand(0);
    if (is_exact(Op::add, a + b)) expanded = operand(0) + operand(1);
    if (is_exact(Op::subtract, a - b)) expanded = operand(0) + operand(1) * -1;
    if (is_exact(Op::multiply, a * b)) expanded = operand(0) * operand(1);
    // Products of such coefficients can't overflow.
    const auto is_small = [](Wide number) { return Interval::of_bits(56, true).contains(number); };
    const auto is_simple = [&](const auto& term) { return term.first.size() <= most_terms && is_small(term.second); };
    if (expanded && expanded->terms_.size() <= most_terms && is_small(expanded->constant_) &&
        std::ranges::all_of(expanded->terms_, is_simple)) {
        *this = std::move(*expanded);
    } else {
        terms_[{value}] = 1;
    }
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
    Polynomial sum = *this;
    sum.constant_ += other.constant_;
    for (const auto& [factors, coefficient] : other.terms_) {
        sum.terms_[factors] += coefficient;
        if (sum.terms_[factors] == 0) sum.terms_.erase(factors);
    }
    return sum;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
    Polynomial product = constant_ * other.constant_;
    for (const auto& [factors, coefficient] : other.terms_) product.terms_[factors] += constant_ * coefficient;
    for (const auto& [factors, coefficient] : terms_) {
        product.terms_[factors] += coefficient * other.constant_;
        for (const auto& [more, times] : other.terms_) {
            std::vector<ir::Expr> all;
            std::ranges::merge(factors, more, std::back_inserter(all));
            product.terms_[all] += coefficient * times;
        }
    }
    std::erase_if(product.terms_, [](const auto& term) { return term.second == 0; });
    return product;
}

bool Polynomial::is_at_most(const ir::ExprPool& exprs, const Polynomial& other) const {
    const Polynomial difference = other + *this * -1;
    Interval range = Interval::point(difference.constant_);
    for (const auto& [factors, coefficient] : difference.terms_) {
        Interval term = Interval::point(coefficient);
        for (const ir::Expr factor : factors) term = term * exprs.range(factor);
        range = range + term;
    }
    return range.low >= 0;
}

void WrittenBytes::add(const ir::ExprPool& exprs, Run run) {
    if (has(exprs, run)) return;
    // Two runs that meet have all from the first's beginning to the second's end, even if one is empty.
    const auto reaches = [&](const Run& first, const Run& second) { return second.begin.is_at_most(exprs, first.end); };
    std::erase_if(runs_, [&](const Run& old) {
        const bool starts_first = old.begin.is_at_most(exprs, run.begin),
                   ends_last = run.end.is_at_most(exprs, old.end);
        if (starts_first && reaches(old, run)) run.begin = old.begin;
        if (ends_last && reaches(run, old)) run.end = old.end;
        return run.begin.is_at_most(exprs, old.begin) && old.end.is_at_most(exprs, run.end);
    });
    if (runs_.size() == most_runs) runs_.erase(runs_.begin());
    runs_.push_back(std::move(run));
}

bool WrittenBytes::has(const ir::ExprPool& exprs, const Run& run) const {
    return run.end.is_at_most(exprs, run.begin) || std::ranges::any_of(runs_, [&](const Run& own) {
               return own.begin.is_at_most(exprs, run.begin) && run.end.is_at_most(exprs, own.end);
           });
}

}  // namespace cgc::analysis
