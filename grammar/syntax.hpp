// The syntax tree of a .cg file. cg.ebnf is the grammar.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cgc::syntax {

constexpr int nesting_limit = 256;

/// nodes.hpp names the children of each kind, but for those that are only a list.
enum class Kind : uint8_t {
    file,  ///< A list of declarations.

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
    prefix,
    postfix,
    binary,
    assignment,
    conditional,
    call,
    subscript,
    member,
    cast,
    measure,
    braces,  ///< A list of expressions, braces and designated values.
    designated,
    construct,
    reduce,

    // Parts.
    list,  ///< Of expressions or parameters, in brackets of any kind.
    clause,
    index,
    indices,  ///< A list of them.
    extents,  ///< A list of clauses.
    bound,
    initialiser,
    declarator,
    parameter,
    host,
    length,  ///< Of a list of arrays: an expression, perhaps after an index that has only its name.
    after,   ///< A list of names.

    // Statements.
    block,  ///< A list of statements.
    variables,
    expression,
    launch,
    forall,
    if_else,
    for_loop,
    while_loop,
    do_loop,
    jump,
    labelled,

    // Declarations.
    import,
    cuda,
    kernel,
    constant,  ///< No children: it is all C++.
    graph,
    extern_function,
};

struct Node {
    Kind kind = Kind::file;
    uint32_t begin = 0;          ///< The offset of `text` in the source.
    std::string_view text;       ///< Points into the source, which must outlive the tree.
    std::vector<Node> children;  ///< In the source's order, for lists and for walks of the whole tree.

    uint32_t end() const { return begin + static_cast<uint32_t>(text.size()); }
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
