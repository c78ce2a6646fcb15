// Which host declarations are wrong. Clang recovers from an error by dropping or guessing, so no code may be made of
// a declaration that has one, nor of one that names such a declaration's value or type.
#pragma once

#include <map>

#include "compiler/kernels/host_code/redefinitions.hpp"

namespace cgc::kernels {

class Faults {
public:
    Faults(const Session& session, const Outline& outline)
        : session_(session), tokens_(outline.tokens), redefinitions_(session, outline) {}

    /// Takes a piece's errors. Its faulty inline functions lose their bodies, since Clang would generate those unasked.
    void add(const Parsed& parsed);
    /// Throws Rejection if a function's or a variable's definition is faulty.
    /// Give the `text` of one that is no part of the program.
    void check(clang::Decl& definition, const std::string& text = "") const;

private:
    class Finder;

    void note_invalid(const clang::Decl& declaration);
    std::vector<Diagnostic> errors_of(clang::Decl& definition, const std::string& text = "") const;
    /// The words of a definition that Clang has left out of its tree, of those that show a fault.
    std::vector<std::string> dropped_words(clang::Decl& definition) const;
    std::vector<Diagnostic> errors_within(const clang::Decl& declaration) const;

    const Session& session_;
    const std::vector<Token>& tokens_;
    Redefinitions redefinitions_;
    std::multimap<std::string, const clang::Decl*> invalid_;  ///< By name.
    std::multimap<size_t, Diagnostic> by_token_;
    std::map<const clang::Decl*, std::vector<Diagnostic>> removed_;
};

}  // namespace cgc::kernels
