// Keeps the values of a table of expressions up to date as their leaves change.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "runtime/format/image.hpp"

namespace cgc::core {

class Evaluator {
public:
    explicit Evaluator(const std::vector<format::Expression>& expressions)
        : expressions_(expressions), values_(expressions.size()), is_changed_(expressions.size(), 1) {
        std::vector<bool> varies(expressions.size()), has_parameter(expressions.size());
        for (format::ExprIndex i = 0; i < expressions.size(); ++i) {
            const auto& e = expressions[i];
            const int count = format::operand_count(e.op, e.index);
            varies[i] = (count == 0 && e.op != format::Op::constant) || e.op == format::Op::texture;
            has_parameter[i] = e.op == format::Op::parameter;
            for (int k = 0; k < count; ++k) {
                varies[i] = varies[i] || varies[e.operands[k]];
                has_parameter[i] = has_parameter[i] || has_parameter[e.operands[k]];
            }
            if (has_parameter[i]) with_parameters_.push_back(i);
            if (varies[i]) {
                varying_.push_back(i);
            } else {
                values_[i] = count == 0 ? e.immediate : compute(e);
            }
            changed_.push_back(i);
        }
    }

    /// `leaf` gives the bits of a parameter, an address or a condition, and of a texture whose operands have new
    /// `values`. Allocates nothing.
    template <class Leaf>
    void update(const Leaf& leaf, bool only_parameters_changed = false) {
        for (const format::ExprIndex i : only_parameters_changed ? with_parameters_ : varying_) {
            const auto& e = expressions_[i];
            const int count = format::operand_count(e.op, e.index);
            const auto has_changed = [&](format::ExprIndex operand) { return is_changed_[operand] != 0; };
            if (count != 0 && std::none_of(e.operands.begin(), e.operands.begin() + count, has_changed)) continue;
            const uint64_t bits = count == 0 || e.op == format::Op::texture ? leaf(e) : compute(e);
            if (bits == values_[i]) continue;
            values_[i] = bits;
            if (!std::exchange(is_changed_[i], 1)) changed_.push_back(i);
        }
    }

    std::span<const uint64_t> values() const { return values_; }
    /// What has changed since `settle`, and at first everything.
    std::span<const format::ExprIndex> changed() const { return changed_; }
    void settle() {
        for (const format::ExprIndex i : changed_) is_changed_[i] = 0;
        changed_.clear();
    }

private:
    uint64_t compute(const format::Expression& e) const {
        std::array<format::Scalar, 3> operands{};
        for (int k = 0; k < format::operand_count(e.op, e.index); ++k) {
            operands[k] = {expressions_[e.operands[k]].type, values_[e.operands[k]]};
        }
        return format::apply(e.op, e.index, e.type, operands).bits;
    }

    const std::vector<format::Expression>& expressions_;
    std::vector<format::ExprIndex> varying_;
    std::vector<format::ExprIndex> with_parameters_;
    std::vector<uint64_t> values_;
    std::vector<uint8_t> is_changed_;
    std::vector<format::ExprIndex> changed_;
};

}  // namespace cgc::core
