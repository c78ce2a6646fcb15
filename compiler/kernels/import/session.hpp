// One translation unit that stays open in Clang and is fed a piece at a time.
#pragma once

#include <clang/Basic/SourceLocation.h>

#include <memory>
#include <optional>
#include <set>

#include "compiler/kernels/import/outline.hpp"
#include "compiler/kernels/import/prelude.hpp"
#include "compiler/kernels/unit.hpp"

namespace clang {
class ASTContext;
class CompilerInstance;
class CXXRecordDecl;
class FunctionDecl;
class QualType;
class Sema;
}  // namespace clang

namespace cgc::kernels {

class HeaderMacros;

struct Problem {
    Diagnostic diagnostic;
    size_t token = 0;            ///< Of the declaration that is to blame.
    bool is_fatal = false;       ///< The preprocessor failed or the text broke off, so nothing after it can be trusted.
    bool is_in_snippet = false;  ///< And it is an error whether or not a kernel needs the declaration.
};

/// What one piece added.
struct Parsed {
    std::vector<clang::Decl*> declarations;
    std::vector<Problem> problems;
    size_t first_token = 0;
    /// On the host's side: functions that were defined in a class or instantiated, and classes that need a vtable.
    std::vector<clang::FunctionDecl*> inline_functions;
    std::vector<clang::CXXRecordDecl*> dynamic_classes;
};

class Session {
public:
    /// The tokens of imports and declarations, less the libraries', are appended to `outline`.
    Session(Sources& sources, const UnitOptions& options, Outline& outline, Side side = Side::device);
    ~Session();

    /// These two skip the bodies of the other side's functions.
    Parsed import(const std::string& path, SourceRange where);
    Parsed declare(const std::vector<Snippet>& code);
    /// Parses code that is no part of the user's program.
    Parsed ask(const std::vector<Snippet>& code, bool corrects_typos);
    std::vector<Token> preprocess(const Snippet& code);

    clang::CompilerInstance& compiler() const;
    clang::Sema& sema() const;
    clang::ASTContext& context() const;
    /// Instantiates the type if need be. False if it stays incomplete.
    bool complete(clang::QualType type) const;
    std::optional<size_t> token_at(clang::SourceLocation location) const;
    /// Nowhere for a place in a library.
    SourceRange range_of(clang::SourceLocation location) const;

    /// Whether the place is in the toolkit's, Clang's, or the C or C++ library's headers.
    bool is_library(clang::SourceLocation location) const;
    /// What follows `#include` for a header of the toolkit, else empty.
    std::string toolkit_name(clang::FileID file) const;

    const HeaderMacros& header_macros() const;
    const std::set<std::string>& user_macros() const;
    const std::vector<std::string>& user_files() const;

private:
    class Implementation;
    std::unique_ptr<Implementation> self_;
};

}  // namespace cgc::kernels
