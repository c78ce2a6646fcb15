// The bytes of a buffer that are sure to have been written, where their bounds may be known only at launch.
//
//     if (i < n) t[i] = …;   if (i < n) t[n + i] = …;      // floats: [0, 4 * n) and [4 * n, 8 * n), so all of 2 * n
#pragma once

#include <map>
#include <span>

#include "compiler/ir/expr.hpp"

namespace cgc::analysis {

/// A sum of products of values, so that a size has one form however it is written.
class Polynomial {
public:
    Polynomial(ir::Wide constant = 0);
    Polynomial(const ir::ExprPool& exprs, ir::Expr value, int depth = 16);

    Polynomial operator+(const Polynomial& other) const;
    Polynomial operator*(const Polynomial& other) const;
    /// Whether that is so in every launch.
    bool is_at_most(const ir::ExprPool& exprs, const Polynomial& other) const;

private:
    ir::Wide constant_ = 0;
    std::map<std::vector<ir::Expr>, ir::Wide> terms_;  ///< Sorted factors, and their coefficient.
};

class WrittenBytes {
public:
    struct Run {
        Polynomial begin, end;
    };

    void add(const ir::ExprPool& exprs, Run run);
    bool has(const ir::ExprPool& exprs, const Run& run) const;
    std::span<const Run> runs() const { return runs_; }

private:
    std::vector<Run> runs_;
};

}  // namespace cgc::analysis
