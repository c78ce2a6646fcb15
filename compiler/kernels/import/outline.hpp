// The user's CUDA code as preprocessed tokens, cut into declarations. Nothing here needs Clang's headers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/support/diagnostics.hpp"

namespace clang {
class Decl;
}

namespace cgc::kernels {

inline constexpr std::string_view type_alias = "template <class T> using cgc_type = T;\n";

/// Sites are numbered modulo this, so that a set of them fits one word. The analysis copes with a number used twice.
inline constexpr uint32_t site_numbers = 64;

struct Token {
    enum class Kind : uint8_t { identifier, keyword, literal, punctuation, pragma };

    std::string text;  ///< Empty once erased.
    Kind kind = Kind::punctuation;
    bool follows_space = false;
    /// It names a parameter, a local or a member, so it needs no declaration from elsewhere.
    bool is_local = false;
    /// The enclosing function's parameters can't be used here, as in a lambda that captures nothing.
    bool is_sealed = false;
    bool names_grid_constant = false;
    bool counts_by_one = false;  ///< It is a kernel's own `for (int k = …; …; k++)`, for some type and name.
    /// If it names the user's free function in a call: the index of the call's `(`.
    uint32_t call = 0;
    /// Set on the `(` or `[` that opens the arguments of an accessor: see accessors.hpp.
    enum class AccessorCall : uint8_t { none, by_name, by_operator } accessor_call = AccessorCall::none;
    /// The subscripts and dereferences of pointers that start here, outermost first, and how many end here.
    std::vector<uint8_t> sites_opened;
    uint8_t sites_closed = 0;
    bool has_site = false;  ///< It is the `]` or the `*` of one.

    uint32_t file = 0;  ///< In `Outline::files`.
    uint32_t line = 0;  ///< 0 if unknown.
    uint32_t column = 0;
};

/// A free function's declaration. Positions are token indices.
struct Function {
    std::string name;
    std::string qualified_name;
    size_t name_token = 0;
    size_t parameters = 0;  ///< The `(`.
    size_t body = 0;        ///< The `{`, or 0.
    bool is_kernel = false;
    bool can_be_copied = true;
};

/// One declaration, at namespace scope or in a class: tokens [begin, end).
struct Chunk {
    size_t begin = 0;
    size_t end = 0;
    size_t scope = 0;
    /// Where a function's body or a class's bases start, if a `;` there would leave a declaration. Else 0.
    size_t definition = 0;
    bool is_host = false;
    std::vector<const clang::Decl*> declarations;  ///< A template or a friend, and also what it declares.
    std::vector<std::string> names;
    std::vector<Function> functions;
    std::optional<Function> accessor;  ///< If it is a member that defines one.
    std::vector<Diagnostic> errors;
    std::vector<Diagnostic> definition_errors;
    uint32_t packing = 0;  ///< From `#pragma pack`.

    /// The members of the classes that it defines, at any depth, in order of `begin`.
    std::vector<Chunk> members;
    /// Takes the place of a member that is left out but affects its class's layout.
    std::string stand_in;
};

/// A namespace or `extern "C"` block, opened by tokens [begin, end). Scope 0 is the global one.
struct Scope {
    size_t begin = 0;
    size_t end = 0;
    size_t parent = 0;
};

/// A `for` loop, by its tokens: see lockstep.hpp.
struct LockstepLoop {
    size_t keyword = 0;
    size_t after_start = 0;
    size_t after_test = 0;
    size_t after_step = 0;
    size_t last = 0;
};

struct Outline {
    std::vector<std::string> files;
    std::vector<Token> tokens;
    std::vector<Scope> scopes{1};
    std::vector<Chunk> chunks;
    std::vector<LockstepLoop> lockstep_loops;
    uint32_t site_count = 0;
    std::set<std::string> plainly_copied;  ///< Kernels' `qualified_name`s: see `Unit::copy_plainly`.
    std::map<std::string, std::vector<size_t>, std::less<>> chunks_by_name;
};

/// The innermost chunk that holds a token, if any does.
const Chunk* chunk_at(const Outline& outline, size_t token);

/// The empty chunk that declares the namespace whose head holds a token.
const Chunk* opening_after(const Outline& outline, size_t token);

bool is_one_of(const Token& token, std::initializer_list<std::string_view> texts);

/// The bracket that matches the one at `index`, looking no further than `limit`, which may lie either way.
size_t matching_bracket(const std::vector<Token>& tokens, size_t index, size_t limit);

/// The first `{` from `begin` on that nothing closes.
const Token* unclosed_brace(const std::vector<Token>& tokens, size_t begin);

/// Nowhere if the token's place is unknown.
SourceRange range_of(const Token& token, const Outline& outline, Sources& sources);

/// One past the last token of the declaration that starts at `begin`. None of `inner_braces` ends it.
size_t end_of_declaration(const std::vector<Token>& tokens, size_t begin, size_t limit,
                          const std::set<size_t>& inner_braces);

/// The `{` of a namespace or linkage block that starts at `begin`, or 0.
size_t block_opening(const std::vector<Token>& tokens, size_t begin, size_t limit);

/// Undoes what Clang's and the C library's macros did to tokens from `begin` on, so that NVRTC accepts them:
/// `__attribute__((global))` is `__global__` again. Indices don't change.
void restore_cuda_spelling(std::vector<Token>& tokens, size_t begin);

/// The identifiers and punctuation of generated text, such as a type's spelling.
std::vector<Token> split_words(std::string_view text);

/// Whether `next` must be parted from `text` so as to stay a token of its own.
bool needs_space(std::string_view text, std::string_view next);

/// Tokens on one line.
std::string join(const std::vector<Token>& tokens);

/// `#line 3 "name"`, with its newline.
std::string line_mark(uint32_t line, std::string_view file);

}  // namespace cgc::kernels
