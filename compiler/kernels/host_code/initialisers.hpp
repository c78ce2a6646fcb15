// Most globals' initialisers can run when the global is first used. One that uses other mutable memory, as in
// `static bool ready = fill_table();`, must run first, in its turn.
#pragma once

#include "compiler/kernels/import/session.hpp"

namespace clang {
class Decl;
}

namespace cgc::kernels {

class Initialisers {
public:
    void add(const std::vector<clang::Decl*>& declarations, const Session& session);

    /// The globals with such initialisers, and the functions with the attribute `constructor`.
    const std::vector<clang::Decl*>& ordered();
    /// Whether one of those uses this global, which is a canonical declaration.
    bool uses(const clang::Decl* global) const { return used_.contains(global); }

private:
    std::vector<clang::Decl*> unexamined_, ordered_;
    std::set<const clang::Decl*> used_;
    const Session* session_ = nullptr;
};

}  // namespace cgc::kernels
