#include "compiler/analysis/destinations.hpp"

namespace cgc::analysis {
namespace {

/// Each becomes a touch, and touches are compared in pairs.
constexpr int most_choices = 8;

class DestinationFinder {
public:
    DestinationFinder(Evaluator& evaluator, const Binding& binding, const ir::Pointers& pointers,
                      std::span<const ir::BufferId> variables)
        : evaluator_(evaluator), binding_(binding), pointers_(pointers), variables_(variables) {}

    /// The address is `pointer` plus `offset`.
    bool follow(TermId pointer, const Linear& offset) {
        const std::vector<Term>& terms = binding_.summary.terms;
        TermId start = pointer;
        while (terms[start].op == TermOp::add || terms[start].op == TermOp::induction) start = terms[start].operands[0];
        const Linear whole = evaluator_.value(pointer), distance = offset + whole - evaluator_.value(start);
        // Otherwise the pointer may be in what was taken for the distance.
        if (!is_distance(distance)) return false;

        const Term& root = terms[start];
        switch (root.op) {
            case TermOp::select: {
                const auto [truth, if_true, if_false] = root.operands;
                const std::optional<bool> decided = evaluator_.decide(truth);
                if (!decided && ++choices_ > most_choices) return false;
                return (decided == false || follow(if_true, distance)) &&
                       (decided == true || follow(if_false, distance));
            }
            case TermOp::argument: return follow_argument(root, distance);
            case TermOp::variable:
                // The term doesn't say which, or whether it is a shared array.
                for (const ir::BufferId buffer : variables_) found.push_back({buffer, distance});
                return true;
            case TermOp::constant: return root.value == 0;
            default: return root.op == TermOp::unknown && root.value == Term::local_address;
        }
    }

    std::vector<Destination> found;

private:
    bool is_distance(const Linear& form) const {
        const auto is_base = [&](const Linear::Entry& term) { return evaluator_.facts[term.first].is_base; };
        return std::ranges::none_of(form.terms, is_base) &&
               Interval::of_bits(62, true).contains(evaluator_.facts.bounds(form));
    }

    bool follow_argument(const Term& argument, const Linear& offset) {
        const std::vector<ir::Argument>& arguments = binding_.launch.arguments;
        if (std::cmp_greater_equal(argument.value, arguments.size())) return false;
        const auto& fields = arguments[argument.value].fields;
        const auto field = std::ranges::find(fields, argument.detail, &ir::Argument::Field::offset);
        return field != fields.end() && follow(field->value, offset);
    }

    bool follow(ir::Expr pointer, const Linear& offset) {
        ir::ExprPool& exprs = binding_.graph.exprs;
        const ir::ExprNode node = exprs[pointer];
        if (const std::optional<ir::BufferOffset> place = exprs.split(pointer)) {
            const Linear sum = offset + evaluator_.exact(place->offset);
            found.push_back({place->buffer, is_distance(sum) ? std::optional(sum) : std::nullopt});
            return true;
        }
        if (node.op == ir::Op::select)
            return ++choices_ <= most_choices && follow(node.operands[1], offset) && follow(node.operands[2], offset);
        if (exprs.is_offset(node)) {
            const Linear sum = offset + evaluator_.exact(exprs.convert(node.operands[1], ir::ScalarType::i64));
            return ++choices_ <= most_choices && is_distance(sum) && follow(node.operands[0], sum);
        }
        const ir::Targets targets = pointers_.targets(pointer);
        for (const ir::BufferId buffer : targets.buffers)
            found.push_back({buffer, targets.may_be_inside ? std::nullopt : std::optional(offset)});
        return !targets.is_unknown;
    }

    Evaluator& evaluator_;
    const Binding& binding_;
    const ir::Pointers& pointers_;
    std::span<const ir::BufferId> variables_;
    int choices_ = 0;
};

}  // namespace

std::optional<std::vector<Destination>> find_destinations(Evaluator& evaluator, const Binding& binding,
                                                          const ir::Pointers& pointers, const Access& access,
                                                          std::span<const ir::BufferId> variables) {
    DestinationFinder finder(evaluator, binding, pointers, variables);
    return finder.follow(access.address, {}) ? std::optional(std::move(finder.found)) : std::nullopt;
}

}  // namespace cgc::analysis
