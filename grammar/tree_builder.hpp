// Grows the syntax tree as the grammar's rules match, and words the errors.
#pragma once

#include "grammar/syntax.hpp"
#include "grammar/tokens.hpp"

namespace cgc::syntax {

using Cursor = const Token*;

/// Thrown once parsing can't usefully go on. The error has been recorded.
struct GiveUp {};

class TreeBuilder {
public:
    explicit TreeBuilder(std::string_view source) : source_(source), open_(1) {}

    std::string_view text(Cursor token) const { return {source_.data() + token->begin, token->end - token->begin}; }

    /// Starts a node. Those that close before it does become its children.
    void open() { open_.emplace_back(); }
    void abandon() { open_.pop_back(); }
    /// Ends a node that matched [first, last). With `adopts`, the node before it becomes its first child.
    void close(Kind kind, Cursor first, Cursor last, bool adopts);

    void descend(Cursor at);
    void ascend() { --depth_; }

    /// Where the brackets that open at `first` end. Only brackets of that kind count.
    Cursor skip_brackets(Cursor first);
    /// Where the template arguments that open at `first` end, or null if they aren't any.
    Cursor skip_template_arguments(Cursor first) const;
    /// The first `;` or closing bracket that isn't within brackets.
    Cursor skip_expression(Cursor first);

    struct Checkpoint {
        size_t open_nodes;
        int depth;
    };
    Checkpoint checkpoint() const { return {open_.size(), depth_}; }
    /// Reports that `what` was expected at `at`, and returns the end of the construct that starts at `first`.
    Cursor recover(Checkpoint checkpoint, Cursor first, Cursor at, const std::string& what);
    void expected(Cursor at, const std::string& what, bool follows_token);
    [[noreturn]] void give_up(uint32_t begin, uint32_t end, std::string message);

    Parsed finish();

private:
    std::string_view source_;
    std::vector<std::vector<Node>> open_;
    std::vector<SyntaxError> errors_;
    int depth_ = 0;
};

/// From 1, for the comma, upwards; 0 if `op` isn't a binary operator.
int precedence(std::string_view op);

}  // namespace cgc::syntax
