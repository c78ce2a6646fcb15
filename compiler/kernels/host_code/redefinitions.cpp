#include "compiler/kernels/host_code/redefinitions.hpp"

#include <clang/AST/Decl.h>

namespace cgc::kernels {
namespace {

/// The tokens of the declaration round a name, and where the name is among them.
std::pair<llvm::ArrayRef<Token>, size_t> declaration_at(llvm::ArrayRef<Token> tokens, size_t name) {
    size_t begin = name, end = name;
    while (begin > 0 && !llvm::is_contained({";", "{", "}"}, tokens[begin - 1].text)) --begin;
    for (int depth = 0; end < tokens.size();) {
        const std::string& text = tokens[end++].text;
        depth += text == "{" ? 1 : text == "}" ? -1 : 0;
        // Braces may also be among a constructor's initialisers.
        const bool goes_on = end < tokens.size() && (tokens[end].text == "," || tokens[end].text == "{");
        if (depth <= 0 && (text == ";" || (text == "}" && !goes_on))) break;
    }
    return {tokens.slice(begin, end - begin), name - begin};
}

}  // namespace

bool Redefinitions::is_repetition(size_t name) const {
    const auto [second, place] = declaration_at(tokens_, name);
    const auto has_no_storage = [](const Token& word) {
        return llvm::is_contained({"struct", "class", "union", "enum", "constexpr", "const"}, word.text);
    };
    const bool is_function = place + 1 < second.size() && second[place + 1].text == "(";
    const auto is_redefined = [&](const Token& word) { return names_.contains(word.text); };
    if ((!is_function && llvm::none_of(second.take_front(place), has_no_storage)) || llvm::any_of(second, is_redefined))
        return false;
    for (size_t other = 0; other + place < name; ++other) {
        if (tokens_[other].text == tokens_[name].text &&
            std::ranges::equal(declaration_at(tokens_, other).first, second, {}, &Token::text, &Token::text))
            return true;
    }
    return false;
}

void Redefinitions::add(const Parsed& parsed) {
    for (const Problem& problem : parsed.problems) {
        for (const Note& note : problem.diagnostic.notes) {
            const bool is_first =
                note.message == "previous definition is here" || note.message == "previous declaration is here";
            if (!is_first || problem.token >= tokens_.size() || is_repetition(problem.token)) continue;
            all_.push_back({note.range, parsed.first_token, problem.diagnostic});
            all_.back().error.message +=
                "; a graph's imports are read as one file, so give one a namespace or a name "
                "of its own, or import it from another .cg file";
            names_.insert(tokens_[problem.token].text);
        }
    }
}

const Diagnostic* Redefinitions::find(const clang::NamedDecl& declaration, std::optional<size_t> use) const {
    if (all_.empty() || session_.is_library(declaration.getLocation())) return nullptr;
    for (const clang::Decl* form : declaration.redecls()) {
        const SourceRange place = session_.range_of(form->getLocation());
        for (const Redefinition& known : all_) {
            if (known.first == place && use.value_or(SIZE_MAX) >= known.first_token) return &known.error;
        }
    }
    return nullptr;
}

}  // namespace cgc::kernels
