// Which host declarations are wrong. Clang recovers from an error by dropping or guessing, so no code may be made of
// a declaration that has one, nor of one that names such a declaration's value or type.
#pragma once

#include <map>

#include "compiler/kernels/import/session.hpp"

namespace cgc::kernels {

class Faults {
public:
    explicit Faults(const Session& session) : session_(session) {}

    /// Takes a piece's errors. Its faulty inline functions lose their bodies, since Clang would generate those unasked.
    void add(const Parsed& parsed);
    /// Throws Rejection if a function's or a variable's definition is faulty.
    void check(clang::Decl& definition) const;

private:
    class Finder;

    std::vector<Diagnostic> errors_of(clang::Decl& definition) const;
    std::vector<Diagnostic> errors_within(const clang::Decl& declaration) const;

    const Session& session_;
    std::multimap<size_t, Diagnostic> by_token_;
    std::map<const clang::Decl*, std::vector<Diagnostic>> removed_;
};

}  // namespace cgc::kernels
