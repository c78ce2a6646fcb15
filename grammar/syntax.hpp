// The syntax tree of a .cg file. cg.ebnf is the grammar.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cgc::syntax {

constexpr int nesting_limit = 256;

/// Each comment lists a node's children. One marked `?` may be missing: look for it with `Node::find`.
enum class Kind : uint8_t {
    file,  ///< declaration…

    // Leaves.
    token,  ///< An operator or a keyword.
    name,   ///< Perhaps qualified, and with template arguments.
    number,
    character,
    string,
    type,
    pointer,  ///< The `*`s of a declarator, with their qualifiers.
    code,     ///< CUDA C++, for Clang to parse.

    // Expressions.
    prefix,       ///< token, operand
    postfix,      ///< operand, token
    binary,       ///< operand, (token, operand)…: a whole run of operators of one precedence
    assignment,   ///< target, token, value
    conditional,  ///< condition, value, value
    call,         ///< callee, argument…
    index,        ///< array, index
    member,       ///< object, token, name
    cast,         ///< type, operand
    measure,      ///< token (`sizeof` or `alignof`), type or operand
    braces,       ///< item…
    designated,   ///< name, value
    construct,    ///< type, braces
    reduce,       ///< token, indices, code

    // Parts.
    list,         ///< expression… or parameter…, in brackets of any kind
    clause,       ///< expression?
    indices,      ///< (name, bound)…
    extents,      ///< clause…
    bound,        ///< expression
    initialiser,  ///< expression, braces or list
    declarator,   ///< pointer?, name, extents?, initialiser?
    parameter,    ///< token? (`size` or a direction), host?, type?, name, extents?, bound?, initialiser?
    host,
    after,  ///< name…

    // Statements.
    block,       ///< statement…
    variables,   ///< token? (`state`, `host` or `constexpr`), type, declarator…
    expression,  ///< expression, after?
    launch,      ///< name, list (the shape), list (the arguments), after?
    forall,      ///< indices, code
    if_else,     ///< condition, statement, statement?
    for_loop,    ///< statement, clause, clause, statement
    while_loop,  ///< condition, statement
    do_loop,     ///< statement, condition
    jump,        ///< token
    labelled,    ///< name, statement

    // Declarations.
    import,           ///< string
    cuda,             ///< code, with its braces
    kernel,           ///< token (`kernel`), code; a template's head comes before the token
    constant,         ///< No children: it is all C++.
    graph,            ///< name, list, block
    extern_function,  ///< token (`graph` or `host`), name, list
};

struct Node {
    Kind kind = Kind::file;
    uint32_t begin = 0;     ///< The offset of `text` in the source.
    std::string_view text;  ///< Points into the source, which must outlive the tree.
    std::vector<Node> children;

    uint32_t end() const { return begin + static_cast<uint32_t>(text.size()); }
    const Node& operator[](size_t index) const { return children[index]; }

    /// The first child of a kind, or null.
    const Node* find(Kind wanted) const {
        for (const Node& child : children) {
            if (child.kind == wanted) return &child;
        }
        return nullptr;
    }
};

struct SyntaxError {
    uint32_t begin = 0;
    uint32_t end = 0;
    std::string message;
};

/// The tree is incomplete if there are errors.
struct Parsed {
    Node tree;
    std::vector<SyntaxError> errors;
};

enum class Goal { file, expression };

Parsed parse(std::string_view source, Goal goal = Goal::file);

}  // namespace cgc::syntax
