// Imported files are read as one, so two of them may define one name. Clang then keeps the first definition, which is
// right only for the files before the second.
#pragma once

#include "compiler/kernels/import/session.hpp"

namespace clang {
class NamedDecl;
}

namespace cgc::kernels {

class Redefinitions {
public:
    Redefinitions(const Session& session, const Outline& outline) : session_(session), tokens_(outline.tokens) {}

    void add(const Parsed& parsed);
    /// The error, if code at the token `use` may mean another definition than this. A graph's text has no token.
    const Diagnostic* find(const clang::NamedDecl& declaration, std::optional<size_t> use) const;

private:
    struct Redefinition {
        SourceRange first;
        size_t first_token = 0;  ///< Of the piece that has the second.
        Diagnostic error;
    };

    /// Whether an earlier definition of a type, a function or a constant means just what the one named here does.
    bool is_repetition(size_t name) const;

    const Session& session_;
    const std::vector<Token>& tokens_;
    std::vector<Redefinition> all_;
    std::set<std::string> names_;
};

}  // namespace cgc::kernels
