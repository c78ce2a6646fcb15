// Children are in the order in which parser.cpp matches them.
#include "grammar/nodes.hpp"

#include <algorithm>

namespace cgc::syntax {
namespace {

const Node& child(const Node& node, size_t position) { return node.children[position]; }

const Node* optional_child(const Node* node, size_t position) {
    return node && position < node->children.size() ? &child(*node, position) : nullptr;
}

const Node* child_from_end(const Node* node, size_t position) {
    return node && position < node->children.size() ? &node->children.rbegin()[position] : nullptr;
}

/// The first child of a kind, or null.
const Node* find(const Node& node, Kind kind) {
    const auto found = std::ranges::find(node.children, kind, &Node::kind);
    return found == node.children.end() ? nullptr : &*found;
}

Nodes children_of(const Node* node) { return node ? Nodes(node->children) : Nodes(); }

std::string_view keyword_of(const Node& node) { return child(node, 0).kind == Kind::token ? child(node, 0).text : ""; }

}  // namespace

Unary::Unary(const Node& node)
    : op(child(node, node.kind == Kind::prefix ? 0 : 1)), operand(child(node, node.kind == Kind::prefix ? 1 : 0)) {}
Assignment::Assignment(const Node& node) : target(child(node, 0)), op(child(node, 1)), value(child(node, 2)) {}
Conditional::Conditional(const Node& node)
    : condition(child(node, 0)), if_true(child(node, 1)), if_false(child(node, 2)) {}
Call::Call(const Node& node) : whole(node), callee(child(node, 0)), arguments(Nodes(node.children).subspan(1)) {}
Subscript::Subscript(const Node& node) : array(child(node, 0)), index(child(node, 1)) {}
Member::Member(const Node& node) : object(child(node, 0)), op(child(node, 1)), name(child(node, 2)) {}
Cast::Cast(const Node& node) : type(child(node, 0)), operand(child(node, 1)) {}
Measure::Measure(const Node& node) : keyword(child(node, 0)), operand(child(node, 1)) {}
Designated::Designated(const Node& node) : name(child(node, 0)), value(child(node, 1)) {}
Construct::Construct(const Node& node) : type(child(node, 0)), braces(child(node, 1)) {}
Reduce::Reduce(const Node& node) : op(child(node, 0)), indices(child(node, 1)), code(child(node, 2)) {}

Index::Index(const Node& node) : name(child(node, 0)), bound(child(node, 1)) {}
Clause::Clause(const Node& node) : expression(optional_child(&node, 0)) {}

Declarator::Declarator(const Node& node)
    : whole(node),
      pointer(find(node, Kind::pointer)),
      name(*find(node, Kind::name)),
      extents(children_of(find(node, Kind::extents))),
      initialiser(find(node, Kind::initialiser)),
      value(optional_child(initialiser, 0)) {}

Parameter::Parameter(const Node& node)
    : whole(node),
      keyword(keyword_of(node)),
      is_host(find(node, Kind::host) != nullptr),
      type(find(node, Kind::type)),
      name(*find(node, Kind::name)),
      length(child_from_end(find(node, Kind::length), 0)),
      position(optional_child(child_from_end(find(node, Kind::length), 1), 0)),
      extents(children_of(find(node, Kind::extents))),
      bound(optional_child(find(node, Kind::bound), 0)),
      initialiser(find(node, Kind::initialiser)),
      value(optional_child(initialiser, 0)) {}

VariableStatement::VariableStatement(const Node& node)
    : storage(keyword_of(node)),
      type(*find(node, Kind::type)),
      declarators(Nodes(node.children).subspan(storage.empty() ? 1 : 2)) {}

ExpressionStatement::ExpressionStatement(const Node& node)
    : expression(child(node, 0)), after(children_of(find(node, Kind::after))) {}

Launch::Launch(const Node& node)
    : kernel(child(node, 0)),
      grid(child(child(node, 1), 0)),
      block(child(child(node, 1), 1)),
      shared_bytes(optional_child(&child(node, 1), 2)),
      stream(optional_child(&child(node, 1), 3)),
      arguments(child(node, 2)),
      after(children_of(find(node, Kind::after))) {}

Forall::Forall(const Node& node) : indices(child(node, 0)), code(child(node, 1)) {}
IfElse::IfElse(const Node& node)
    : condition(child(node, 0)), if_true(child(node, 1)), if_false(optional_child(&node, 2)) {}

Loop::Loop(const Node& node) : body(node.kind == Kind::do_loop ? node.children.front() : node.children.back()) {
    if (node.kind == Kind::for_loop) {
        start = &child(node, 0);
        condition = Clause(child(node, 1)).expression;
        step = Clause(child(node, 2)).expression;
    } else {
        condition = &child(node, node.kind == Kind::do_loop ? 1 : 0);
    }
}

Jump::Jump(const Node& node) : keyword(child(node, 0)) {}
Labelled::Labelled(const Node& node) : label(child(node, 0)), statement(child(node, 1)) {}

Import::Import(const Node& node) : path(child(node, 0)) {}
CudaBlock::CudaBlock(const Node& node) : code(child(node, 0)) {}
Kernel::Kernel(const Node& node) : keyword(child(node, 0)), code(child(node, 1)) {}

Function::Function(const Node& node)
    : is_host(keyword_of(node) == "host"),
      name(*find(node, Kind::name)),
      parameters(children_of(find(node, Kind::list))),
      body(find(node, Kind::block)) {}

}  // namespace cgc::syntax
