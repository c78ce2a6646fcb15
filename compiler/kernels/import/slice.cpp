#include "compiler/kernels/import/slice.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "compiler/kernels/import/copies.hpp"
#include "compiler/kernels/import/lockstep.hpp"
#include "compiler/kernels/import/reach.hpp"

namespace cgc::kernels {
namespace {

bool is_kernel(const Chunk& chunk) { return !chunk.functions.empty() && chunk.functions[0].is_kernel; }

bool declares_kernel(const Chunk& chunk, const Names& kernels) {
    return std::ranges::any_of(chunk.functions, [&](const Function& function) {
        return function.is_kernel && kernels.contains(function.qualified_name);
    });
}

const clang::FunctionDecl* function_in(const Chunk& chunk) {
    const auto found = llvm::find_if(chunk.declarations, llvm::IsaPred<clang::FunctionDecl>);
    return found == chunk.declarations.end() ? nullptr : cast<clang::FunctionDecl>(*found);
}

/// Generated text, at the place of a token.
Token text_at(const Token& place, std::string text) {
    return {.text = std::move(text), .file = place.file, .line = place.line, .column = place.column};
}

auto place_of(const Token& token) { return std::tuple(token.file, token.line, token.column); }

std::vector<Diagnostic> in_order(std::vector<Diagnostic> errors) {
    const auto key = [](const Diagnostic& error) {
        return std::tuple(error.range.file == 0, error.range.file, error.range.begin);
    };
    std::ranges::sort(errors, {}, key);
    errors.erase(std::ranges::unique(errors, {}, key).begin(), errors.end());
    return errors;
}

class Slicer {
public:
    Slicer(const Outline& outline, const Session& session, const Roots& roots)
        : outline_(outline),
          session_(session),
          roots_(roots),
          reach_(reach(outline, session, roots.used, roots.spelled)) {}

    Slice run() {
        add_silent_errors();
        // Clang's own words for a fault come first.
        if (!reach_.errors.empty()) throw Rejection{in_order(std::move(reach_.errors))};
        if (!reach_.refusals.empty()) throw Rejection{in_order(std::move(reach_.refusals))};

        if (!roots_.bodies.empty()) helpers_ = helpers_to_copy(outline_);
        for (const Chunk& chunk : outline_.chunks) {
            if (reach_.chunks.contains(&chunk)) place(chunk);
        }
        while (!mentioned_.empty()) {
            const std::string name = std::move(mentioned_.back());
            mentioned_.pop_back();
            for (const auto& [chunk, is_copy] : on_demand_[name]) add_piece(*chunk, is_copy);
            for (const Chunk* chunk : classes_with_accessor_[name]) {
                pieces_.erase({chunk, false});
                add_piece(*chunk, false);
            }
        }
        for (auto& [key, piece] : pieces_) slice_.pieces.push_back(std::move(piece));
        if (llvm::is_contained(llvm::make_second_range(reach_.chunks), Depth::stubbed))
            slice_.names.insert({"cgc_called_host_function", "__assert_fail"});
        slice_.library = library_needs(session_, reach_.library);
        redirect_pow();
        return std::move(slice_);
    }

private:
    /// Clang drops a use of a declaration that failed without a word, so the tree has no trace of it.
    void add_silent_errors() {
        std::set<size_t> resolved = reach_.own_names;
        for (const LibraryUse& use : reach_.library) resolved.insert(session_.token_at(use.place).value_or(0));
        const bool has_errors = !reach_.errors.empty();
        const auto add_namesakes = [&](size_t i) {
            const Token& token = outline_.tokens[i];
            const auto found = outline_.chunks_by_name.find(token.text);
            if (found == outline_.chunks_by_name.end() || token.is_local || resolved.contains(i) || i == 0 ||
                is_one_of(outline_.tokens[i - 1], {".", "->", "typename", "template"})) {
                return;
            }
            if (llvm::any_of(found->second, [&](size_t at) { return reach_.chunks.contains(&outline_.chunks[at]); }))
                return;
            for (const size_t index : found->second) {
                const Chunk& other = outline_.chunks[index];
                if (has_errors || (!function_in(other) && outline_.tokens[i - 1].text != "::"))
                    llvm::append_range(reach_.errors, other.errors);
            }
        };
        for (const auto& [chunk, depth] : reach_.chunks) {
            if (depth != Depth::defined || !function_in(*chunk)) continue;
            for (size_t i = chunk->begin; i < chunk->end; ++i) add_namesakes(i);
        }
    }

    /// Of a function that has a copy, only the version that is called is wanted.
    void place(const Chunk& chunk) {
        const bool is_helper =
            !chunk.functions.empty() && !is_kernel(chunk) && helpers_.contains(chunk.functions[0].name);
        const bool is_body = declares_kernel(chunk, roots_.bodies);
        for (const Chunk& member : chunk.members) {
            if (member.accessor)
                classes_with_accessor_[name_of_accessor_copy(outline_, *member.accessor)].insert(&chunk);
        }
        if (is_body) add_piece(chunk, true);
        if (is_helper) on_demand_[std::string(copy_prefix) + chunk.functions[0].name].emplace_back(&chunk, true);
        if ((!is_helper && !is_body) || declares_kernel(chunk, roots_.kernels) || chunk.functions.size() > 1 ||
            reach_.called_unnamed.contains(chunk.functions[0].name)) {
            add_piece(chunk, false);
        } else {
            on_demand_[chunk.functions[0].name].emplace_back(&chunk, false);
        }
    }

    void add_piece(const Chunk& chunk, bool is_copy) {
        const auto [entry, is_new] = pieces_.try_emplace({&chunk, is_copy}, Piece{&chunk});
        if (!is_new) return;
        std::vector<Token>& tokens = entry->second.tokens;
        is_copy ? add_copy(chunk, tokens) : add_text(chunk, tokens);
        if (roots_.drop_restrict && !is_kernel(chunk)) make_loads_coherent(tokens);
        for (const std::string& name : accessor_copies_called(tokens)) mention({.text = name});
        for (const Token& token : tokens) {
            if (token.kind == Token::Kind::pragma) {
                for (const Token& word : split_words(token.text)) mention(word);
            } else if (token.kind == Token::Kind::identifier || token.text == "__builtin_offsetof") {
                mention(token);
            }
        }
    }

    void mention(const Token& token) {
        slice_.names.insert(token.text);
        if (!token.is_local && called_.insert(token.text).second) mentioned_.push_back(token.text);
    }

    void add_copy(const Chunk& chunk, std::vector<Token>& tokens) const {
        const bool is_whole = chunk.definition == 0 || reach_.chunks.at(&chunk) == Depth::defined;
        Chunk part = chunk;
        if (chunk.accessor) part.functions = {*chunk.accessor};
        if (!is_whole) {
            part.end = chunk.definition;
            part.functions[0].body = 0;
        }
        std::vector<Token> copy = copy_function(outline_, part, helpers_);
        pick_trips(copy, outline_, roots_.picked_loops);
        add_unroll_pragmas(copy, outline_, roots_.unrolling);
        llvm::append_range(tokens, copy);
        if (!is_whole) tokens.push_back(text_at(tokens.back(), ";"));
        for (const Line& line : roots_.lockstep_loops) {
            const LockstepLoop* loop = lockstep_loop_at(outline_, line);
            if (!is_whole || chunk_at(outline_, loop->keyword) != &chunk) continue;
            copy = copy_function(outline_, part, helpers_, loop);
            add_unroll_pragmas(copy, outline_, roots_.unrolling);
            // It is a template, which can't have C linkage.
            tokens.push_back(text_at(copy.front(), R"(extern "C++" {)"));
            llvm::append_range(tokens, copy);
            tokens.push_back(text_at(copy.back(), "}"));
        }
    }

    void add_tokens(size_t begin, size_t end, std::vector<Token>& tokens) const {
        tokens.insert(tokens.end(), outline_.tokens.begin() + begin, outline_.tokens.begin() + end);
    }

    /// Of a chunk at namespace scope.
    void add_text(const Chunk& outer, std::vector<Token>& tokens) const {
        if (add_part(outer, tokens)) return;
        size_t next = outer.begin;
        for (const Chunk& member : outer.members) {
            if (member.begin < next || member.end > outer.end) continue;  // Its class was left out, or is broken.
            add_tokens(next, member.begin, tokens);
            // A kernel's copy needs the same friends.
            if (reach_.chunks.contains(&member) &&
                (declares_kernel(member, roots_.bodies) ||
                 (member.accessor && called_.contains(name_of_accessor_copy(outline_, *member.accessor)))))
                add_copy(member, tokens);
            next = add_part(member, tokens) ? member.end : member.begin;
        }
        add_tokens(next, outer.end, tokens);
    }

    /// False, having added nothing, if the whole chunk is needed.
    bool add_part(const Chunk& chunk, std::vector<Token>& tokens) const {
        const auto kept = reach_.chunks.find(&chunk);
        if (kept == reach_.chunks.end()) {
            const auto host_type = reach_.host_typedefs.find(&chunk);
            const std::string text =
                host_type == reach_.host_typedefs.end() ? chunk.stand_in : "struct " + host_type->second + ";";
            if (!text.empty()) tokens.push_back(text_at(outline_.tokens[chunk.begin], text));
        } else if (is_stubbed(chunk)) {
            add_stub(chunk, kept->second == Depth::stubbed, tokens);
        } else if (kept->second == Depth::declared && chunk.definition != 0) {
            add_tokens(chunk.begin, chunk.definition, tokens);
            tokens.push_back(text_at(tokens.back(), ";"));
        } else {
            return false;
        }
        return true;
    }

    bool is_stubbed(const Chunk& chunk) const {
        const clang::FunctionDecl* function = chunk.is_host ? function_in(chunk) : nullptr;
        const auto first = function ? session_.token_at(function->getFirstDecl()->getLocation()) : std::nullopt;
        const auto kept = first ? reach_.chunks.find(chunk_at(outline_, *first)) : reach_.chunks.end();
        return kept != reach_.chunks.end() && kept->second == Depth::stubbed;
    }

    /// One declaration of a host function that a template calls. The first gets a body, which stops the kernel.
    void add_stub(const Chunk& chunk, bool is_first, std::vector<Token>& tokens) const {
        const clang::FunctionDecl& function = *function_in(chunk);
        const size_t specifiers = session_.token_at(function.getInnerLocStart()).value_or(chunk.begin);
        add_tokens(chunk.begin, specifiers, tokens);
        tokens.push_back(text_at(outline_.tokens[specifiers], "__host__ __device__ "));
        add_tokens(specifiers, chunk.definition != 0 ? chunk.definition : chunk.end - 1, tokens);
        tokens.push_back(
            text_at(tokens.back(), is_first ? " { cgc_called_host_function(__FILE__, __LINE__, __func__); }" : ";"));
    }

    /// NVRTC's `pow(float, int)` gives a float, and no overload can be a better match, so calls go through `cgc_pow`.
    void redirect_pow() {
        std::set<decltype(place_of({}))> calls;
        for (const LibraryUse& use : reach_.library) {
            const std::optional<size_t> token = session_.token_at(use.place);
            if (token && outline_.tokens[*token].text == "pow") calls.insert(place_of(outline_.tokens[*token]));
        }
        for (const size_t token : reach_.own_names) {
            if (outline_.tokens[token].text == "pow") calls.erase(place_of(outline_.tokens[token]));
        }
        for (Piece& piece : slice_.pieces) {
            std::vector<Token>& tokens = piece.tokens;
            for (size_t i = 3; i + 1 < tokens.size(); ++i) {
                if (tokens[i].text != "pow" || tokens[i + 1].text != "(" || !calls.contains(place_of(tokens[i])))
                    continue;
                const size_t first = tokens[i - 1].text == "::" && tokens[i - 2].text == "std" ? i - 2 : i;
                const bool is_global =
                    tokens[first - 1].text == "::" && tokens[first - 2].kind != Token::Kind::identifier;
                if (!is_global && is_one_of(tokens[first - 1], {"::", ".", "->"})) continue;
                for (size_t qualifier = first; qualifier < i; ++qualifier) tokens[qualifier].text.clear();
                tokens[i].text = "cgc_pow";
                slice_.names.insert("cgc_pow");
            }
        }
    }

    const Outline& outline_;
    const Session& session_;
    const Roots& roots_;
    Reach reach_;
    Names helpers_;
    Slice slice_;
    std::map<std::pair<const Chunk*, bool>, Piece> pieces_;  ///< By chunk, and whether it is the copy.
    std::map<std::string, std::vector<std::pair<const Chunk*, bool>>> on_demand_;  ///< The same, by name.
    /// By the name of the copy. A class is written again when that is first called.
    std::map<std::string, std::set<const Chunk*>> classes_with_accessor_;
    Names called_;
    std::vector<std::string> mentioned_;  ///< Those of `called_` whose functions are still to be added.
};

}  // namespace

Slice slice(const Outline& outline, const Session& session, const Roots& roots) {
    return Slicer(outline, session, roots).run();
}

std::vector<Diagnostic> errors_behind(const std::vector<Token>& names, const Outline& outline, const Session& session) {
    std::vector<Diagnostic> errors;
    std::vector<Use> used;
    for (const Token& name : names) {
        const auto found = outline.chunks_by_name.find(name.text);
        if (found == outline.chunks_by_name.end()) continue;
        for (const size_t index : found->second) {
            const Chunk& chunk = outline.chunks[index];
            if (chunk.is_host && found->second.size() > 1) continue;
            llvm::append_range(errors, chunk.errors);
            if (chunk.is_host) continue;
            llvm::append_range(errors, chunk.definition_errors);
            for (const clang::Decl* declaration : chunk.declarations) used.push_back({declaration, Depth::defined});
        }
    }
    llvm::append_range(errors, reach(outline, session, used, {}).errors);
    return in_order(std::move(errors));
}

}  // namespace cgc::kernels
