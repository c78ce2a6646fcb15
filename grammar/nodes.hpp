// The children of each kind of syntax node, by name. Make one of these from a node of its kind:
//
//     const IfElse choice(statement);
//     if (choice.if_false) run(*choice.if_false);
//
// They refer into the tree. A pointer is null, and a list empty, where the source leaves that part out.
#pragma once

#include <ranges>
#include <span>

#include "grammar/syntax.hpp"

namespace cgc::syntax {

using Nodes = std::span<const Node>;

// Expressions.

/// `-x` or `x++`: a prefix or a postfix.
struct Unary {
    explicit Unary(const Node& node);
    const Node& op;
    const Node& operand;
};

/// `a + b - c`: a whole run of operators of one precedence, so that a long sum isn't a deep tree.
class Binary {
public:
    /// An operator, and the operands on either side of it.
    struct Operation {
        const Node& left;
        const Node& op;
        const Node& right;
    };

    explicit Binary(const Node& node) : run_(node.children) {}
    const Node& first() const { return run_.front(); }
    const Node& last() const { return run_.back(); }
    auto operations() const {
        const auto operation = [run = run_](size_t i) { return Operation{run[2 * i], run[2 * i + 1], run[2 * i + 2]}; };
        return std::views::iota(size_t{0}, run_.size() / 2) | std::views::transform(operation);
    }
    bool is_comma() const { return operations().front().op.text == ","; }

private:
    Nodes run_;
};

/// `target += value`
struct Assignment {
    explicit Assignment(const Node& node);
    const Node& target;
    const Node& op;
    const Node& value;
};

/// `condition ? if_true : if_false`
struct Conditional {
    explicit Conditional(const Node& node);
    const Node& condition;
    const Node& if_true;
    const Node& if_false;
};

/// `callee(arguments)`
struct Call {
    explicit Call(const Node& node);
    const Node& whole;
    const Node& callee;
    Nodes arguments;
};

/// `array[index]`
struct Subscript {
    explicit Subscript(const Node& node);
    const Node& array;
    const Node& index;
};

/// `object.name` or `object->name`
struct Member {
    explicit Member(const Node& node);
    const Node& object;
    const Node& op;
    const Node& name;
};

/// `(type)operand` or `static_cast<type>(operand)`
struct Cast {
    explicit Cast(const Node& node);
    const Node& type;
    const Node& operand;
};

/// `sizeof operand` or `alignof(operand)`
struct Measure {
    explicit Measure(const Node& node);
    const Node& keyword;
    const Node& operand;  ///< A type or an expression.
};

/// `.name = value`, in braces.
struct Designated {
    explicit Designated(const Node& node);
    const Node& name;
    const Node& value;
};

/// `type{…}`
struct Construct {
    explicit Construct(const Node& node);
    const Node& type;
    const Node& braces;
};

/// `reduce(op, indices: code)`
struct Reduce {
    explicit Reduce(const Node& node);
    const Node& op;
    const Node& indices;
    const Node& code;
};

// Parts.

/// `name < bound`, one of the indices of a `forall` or a `reduce`.
struct Index {
    explicit Index(const Node& node);
    const Node& name;
    const Node& bound;
};

/// An expression that may be left out, with its punctuation: `[n]` or `[]`, or a part of a `for`.
struct Clause {
    explicit Clause(const Node& node);
    const Node* expression;
};

/// `*name[extents] = value`
struct Declarator {
    explicit Declarator(const Node& node);
    const Node& whole;
    const Node* pointer;
    const Node& name;
    Nodes extents;            ///< Clauses.
    const Node* initialiser;  ///< The value with its `=`.
    const Node* value;        ///< An expression, braces or a list.
};

/// `size name <= bound = value`, or `in host type name[extents]`, or `type name = value`.
struct Parameter {
    explicit Parameter(const Node& node);
    const Node& whole;
    std::string_view keyword;  ///< `size`, a direction or "".
    bool is_host;
    const Node* type;
    const Node& name;
    const Node* length;    ///< Of a list of arrays.
    const Node* position;  ///< The name by which a list's extents know which member they are of.
    Nodes extents;         ///< Clauses.
    const Node* bound;
    const Node* initialiser;  ///< The default value with its `=`.
    const Node* value;
};

// Statements.

/// `storage type declarators;`
struct VariableStatement {
    explicit VariableStatement(const Node& node);
    std::string_view storage;  ///< `state`, `host`, `constexpr` or "".
    const Node& type;
    Nodes declarators;
};

/// `expression after labels;`
struct ExpressionStatement {
    explicit ExpressionStatement(const Node& node);
    const Node& expression;
    Nodes after;
};

/// `kernel<<<grid, block, shared_bytes, stream>>>(arguments) after labels;`
struct Launch {
    explicit Launch(const Node& node);
    const Node& kernel;
    const Node& grid;
    const Node& block;
    const Node* shared_bytes;
    const Node* stream;
    const Node& arguments;  ///< A list.
    Nodes after;
};

/// `forall (indices) code`
struct Forall {
    explicit Forall(const Node& node);
    const Node& indices;
    const Node& code;
};

/// `if (condition) if_true else if_false`
struct IfElse {
    explicit IfElse(const Node& node);
    const Node& condition;
    const Node& if_true;
    const Node* if_false;
};

/// `for (start; condition; step) body`, or a `while` or a `do`, which have no start and no step.
struct Loop {
    explicit Loop(const Node& node);
    const Node* start = nullptr;
    const Node* condition = nullptr;
    const Node* step = nullptr;
    const Node& body;
};

/// `break;`, `continue;` or `return;`
struct Jump {
    explicit Jump(const Node& node);
    const Node& keyword;
};

/// `label: statement`
struct Labelled {
    explicit Labelled(const Node& node);
    const Node& label;
    const Node& statement;
};

// Declarations.

/// `import "path";`
struct Import {
    explicit Import(const Node& node);
    const Node& path;  ///< With its quotes.
};

/// `cuda { … }`
struct CudaBlock {
    explicit CudaBlock(const Node& node);
    const Node& code;  ///< With its braces.
};

/// `template <…> kernel code`
struct Kernel {
    explicit Kernel(const Node& node);
    const Node& keyword;
    const Node& code;
};

/// `graph name(parameters) body`, or `extern graph name(parameters);` or `extern host name(parameters);`
struct Function {
    explicit Function(const Node& node);
    bool is_host;
    const Node& name;
    Nodes parameters;
    const Node* body;
};

}  // namespace cgc::syntax
