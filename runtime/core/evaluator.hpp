// Keeps the values of a table of expressions up to date as their leaves change.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/format/image.hpp"

namespace cgc::core {

class Evaluator {
public:
    explicit Evaluator(const std::vector<format::Expression>& expressions)
        : expressions_(expressions), values_(expressions.size()), changed_(expressions.size(), 1) {
        std::vector<bool> varies(expressions.size());
        for (format::ExprIndex i = 0; i < expressions.size(); ++i) {
            const auto& e = expressions[i];
            const int count = format::operand_count(e.op, e.index);
            varies[i] = (count == 0 && e.op != format::Op::constant) || e.op == format::Op::texture;
            for (int k = 0; k < count; ++k) varies[i] = varies[i] || varies[e.operands[k]];
            if (varies[i]) {
                varying_.push_back(i);
            } else {
                values_[i] = count == 0 ? e.immediate : compute(e);
            }
        }
    }

    /// `leaf` gives the bits of a parameter, an address or a condition, and of a texture whose operands have new
    /// `values`. Allocates nothing.
    template <class Leaf>
    void update(const Leaf& leaf) {
        for (const format::ExprIndex i : varying_) {
            const auto& e = expressions_[i];
            const int count = format::operand_count(e.op, e.index);
            const auto has_changed = [&](format::ExprIndex operand) { return changed_[operand] != 0; };
            if (count != 0 && std::none_of(e.operands.begin(), e.operands.begin() + count, has_changed)) continue;
            const uint64_t bits = count == 0 || e.op == format::Op::texture ? leaf(e) : compute(e);
            if (bits == values_[i]) continue;
            values_[i] = bits;
            changed_[i] = 1;
            any_changed_ = true;
        }
    }

    std::span<const uint64_t> values() const { return values_; }
    /// Marks what has changed since `settle`, and at first everything. Empty if nothing has.
    std::span<const uint8_t> changed() const { return any_changed_ ? changed_ : std::span<const uint8_t>(); }
    void settle() {
        if (any_changed_) std::fill(changed_.begin(), changed_.end(), 0);
        any_changed_ = false;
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
    std::vector<uint64_t> values_;
    std::vector<uint8_t> changed_;
    bool any_changed_ = true;
};

}  // namespace cgc::core
