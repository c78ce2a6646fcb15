#include "compiler/kernels/import/copies.hpp"

#include <algorithm>

#include "compiler/kernels/import/lockstep.hpp"
#include "compiler/kernels/import/replacements.hpp"

namespace cgc::kernels {
namespace {

constexpr const char* context_parameter = "const cgc_private::Context cgc_context";

/// Whether the token reads a built-in index, where a parameter could take its place.
bool reads_index(const std::vector<Token>& tokens, size_t i) {
    return is_one_of(tokens[i], {"threadIdx", "blockIdx", "blockDim", "gridDim"}) && !tokens[i].is_local &&
           !tokens[i].is_sealed && !is_one_of(tokens[i - 1], {".", "->", "::"});
}

bool calls_one_of(const Token& token, const Names& helpers) {
    return token.call != 0 && !token.is_sealed && helpers.contains(token.text);
}

/// Of a call of one of CUDA's own functions, at its name. The `(` of an access opens its site.
const Replacement* replacement_at(const std::vector<Token>& tokens, size_t i) {
    const Token& token = tokens[i];
    const Replacement* replacement = replacement_of(token.text);
    if (!replacement || replacement->kind != Replacement::Kind::nothing) return token.has_site ? replacement : nullptr;
    return tokens[i + 1].text == "(" && token.call == 0 && !token.is_local ? replacement : nullptr;
}

bool needs_copy(const Outline& outline, const Chunk& chunk, const Names& helpers) {
    const size_t body = chunk.functions[0].body;
    for (size_t i = body; body != 0 && i < chunk.end; ++i) {
        const Token& token = outline.tokens[i];
        if (reads_index(outline.tokens, i) || replacement_at(outline.tokens, i) || calls_one_of(token, helpers))
            return true;
        if ((token.has_site || token.accessor_call != Token::AccessorCall::none) && !token.is_sealed) return true;
    }
    return false;
}

/// No method of the user's can have these names.
std::string name_of_operator(const Token& bracket) { return bracket.text == "(" ? "0call" : "0subscript"; }

/// Puts `text` first in the list that opens at `open`.
void prepend(std::vector<Token>& tokens, size_t open, const char* text) {
    if (tokens[open + 1].text == "void" && tokens[open + 2].text == ")") {
        tokens[open + 1].text.clear();
        tokens[open].text += text;
    } else {
        tokens[open].text += std::string(text) + (tokens[open + 1].text == ")" ? "" : ", ");
    }
}

/// `grid.at(x)` becomes `grid.cgc_body_at(cgc_context, x)`, and `grid[x]` `grid.cgc_body_0subscript(cgc_context, (x))`.
void call_accessor_copy(std::vector<Token>& tokens, size_t open) {
    if (tokens[open].accessor_call == Token::AccessorCall::by_name) {
        tokens[open - 1].text.insert(0, copy_prefix);
        prepend(tokens, open, "cgc_context");
    } else {
        const std::string name = name_of_operator(tokens[open]);
        // A comma in a subscript is an operator.
        const bool needs_brackets = tokens[open].text == "[" && tokens[open + 1].text != "{";
        tokens[matching_bracket(tokens, open, tokens.size() - 1)].text = needs_brackets ? "))" : ")";
        tokens[open].text = "." + std::string(copy_prefix) + name + "(";
        prepend(tokens, open, "cgc_context");
        if (needs_brackets) tokens[open].text += "(";
    }
}

/// Wraps each site in `cgc_at<number>(cgc_context, …)`. The words become tokens of their own, so that names stay names.
std::vector<Token> with_sites(const std::vector<Token>& tokens, size_t body) {
    std::vector<Token> result;
    for (size_t i = 0; i < tokens.size(); ++i) {
        Token token = tokens[i];
        const bool is_open = i >= body && !token.is_sealed;
        Token added{
            .follows_space = token.follows_space, .file = token.file, .line = token.line, .column = token.column};
        for (const uint8_t number : token.sites_opened)
            added.text += "cgc_at<" + std::to_string(number) + ">(cgc_context, ";
        if (is_open && !added.text.empty()) {
            result.push_back(added);
            token.follows_space = false;
        }
        result.push_back(token);
        added.text.assign(token.sites_closed, ')');
        added.follows_space = false;
        if (is_open && !added.text.empty()) result.push_back(added);
    }
    return result;
}

/// Turns the specifiers of a kernel, which lie before `end`, into those of an inline device function.
void make_device_function(std::vector<Token>& tokens, size_t name, size_t end) {
    for (size_t i = 0; i < end; ++i) {
        size_t last = i;
        if (is_one_of(tokens[i], {"__launch_bounds__", "__cluster_dims__", "__maxnreg__"})) {
            size_t open = i + 1;
            while (open + 1 < end && tokens[open].text.empty()) ++open;
            if (tokens[open].text == "(") last = matching_bracket(tokens, open, end - 1);
        } else if (!is_one_of(tokens[i],
                              {"__grid_constant__", "inline", "__inline__", "__forceinline__", "__noinline__"})) {
            continue;
        }
        for (size_t erased = i; erased <= last; ++erased) tokens[erased].text.clear();
    }
    // A specialisation may leave `__global__` out.
    auto place = std::find_if(tokens.begin(), tokens.begin() + name, [](auto& t) { return t.text == "__global__"; });
    if (place == tokens.begin() + name) {
        while (place != tokens.begin() && !is_one_of(*place, {"void", "auto"})) --place;
        place->text = "__device__ __forceinline__ " + place->text;
    } else {
        place->text = "__device__ __forceinline__";
    }
}

/// The address of a `__grid_constant__` parameter is that of the launch's own argument.
void take_grid_constants_by_reference(std::vector<Token>& tokens, size_t end) {
    for (size_t i = 1; i < end; ++i) {
        if (tokens[i].names_grid_constant) tokens[tokens[i - 1].text == "..." ? i - 2 : i - 1].text += '&';
    }
}

void call_replacement(std::vector<Token>& tokens, size_t name, const Replacement& replacement) {
    Token& open = tokens[name + 1];
    tokens[name].text = replacement.name;
    if (open.sites_opened.empty() || open.is_sealed) return;
    open.text = "<" + std::to_string(open.sites_opened.front()) + ">(cgc_context, ";
    open.sites_opened.clear();
}

}  // namespace

std::string name_of_accessor_copy(const Outline& outline, const Function& accessor) {
    const Token* name = &outline.tokens[accessor.name_token];
    return std::string(copy_prefix) + (name->text == "operator" ? name_of_operator(name[1]) : name->text);
}

Names accessor_copies_called(const std::vector<Token>& copy) {
    Names names;
    for (size_t i = 1; i < copy.size(); ++i) {
        if (copy[i].accessor_call == Token::AccessorCall::none) continue;
        const std::string& text = copy[copy[i].accessor_call == Token::AccessorCall::by_name ? i - 1 : i].text;
        if (const size_t start = text.find(copy_prefix); start != std::string::npos)
            names.insert(text.substr(start, text.find('(') - start));
    }
    return names;
}

Names helpers_to_copy(const Outline& outline) {
    // A call may pick any function of its name, so all are copied or none.
    std::map<std::string, std::vector<const Chunk*>> candidates;
    Names refused;
    const auto consider = [&](const Chunk& chunk) {
        for (const Function& function : chunk.functions) {
            if (function.is_kernel) continue;
            candidates[function.name].push_back(&chunk);
            if (!function.can_be_copied || chunk.functions.size() > 1) refused.insert(function.name);
        }
    };
    for (const Chunk& chunk : outline.chunks) {
        consider(chunk);
        std::ranges::for_each(chunk.members, consider);
    }

    Names helpers;
    for (bool grew = true; grew;) {
        grew = false;
        for (const auto& [name, chunks] : candidates) {
            if (refused.contains(name) || helpers.contains(name)) continue;
            if (std::ranges::any_of(chunks, [&](const Chunk* chunk) { return needs_copy(outline, *chunk, helpers); })) {
                grew = helpers.insert(name).second;
            }
        }
    }
    return helpers;
}

std::vector<Token> copy_function(const Outline& outline, const Chunk& chunk, const Names& helpers,
                                 const LockstepLoop* loop) {
    std::vector<Token> tokens(outline.tokens.begin() + chunk.begin, outline.tokens.begin() + chunk.end);
    const Function& first = chunk.functions[0];
    const size_t body = first.body != 0 ? first.body - chunk.begin : tokens.size();
    if (tokens[0].text == "extern" && tokens[1].kind == Token::Kind::literal) tokens[0].text = tokens[1].text = "";
    if (first.is_kernel) {
        make_device_function(tokens, first.name_token - chunk.begin, body);
        take_grid_constants_by_reference(tokens, body);
    }
    const bool is_plain = first.is_kernel && outline.plainly_copied.contains(first.qualified_name);
    // A plain copy keeps its launch shape, and so the real indices; but a reduction's shape is the compiler's.
    const bool takes_indices = !is_plain || first.qualified_name.starts_with("cgc_generated::");
    if (!is_plain) make_loads_coherent(tokens);

    for (const Function& function : chunk.functions) {
        Token& name = tokens[function.name_token - chunk.begin];
        if (name.text == "operator") {
            name.text = name_of_operator((&name)[1]);
            (&name)[1].text = (&name)[2].text = "";
        }
        name.text.insert(0, copy_prefix);
        name.is_local = true;
        if (function.parameters > function.name_token)
            prepend(tokens, function.parameters - chunk.begin, context_parameter);
    }
    // From the outside in, since each changes its brackets.
    for (size_t i = body; i < tokens.size() && !is_plain; ++i) {
        if (tokens[i].accessor_call != Token::AccessorCall::none && !tokens[i].is_sealed) call_accessor_copy(tokens, i);
    }
    for (size_t i = body; i < tokens.size(); ++i) {
        if (reads_index(tokens, i) && takes_indices) {
            tokens[i].text.insert(0, "cgc_context.");
            // To Clang `threadIdx.x` is a value and not a variable, which decides what templates deduce from it.
            if (tokens[i + 1].text == "." && is_one_of(tokens[i + 2], {"x", "y", "z"})) {
                tokens[i].text.insert(0, "(+");
                tokens[i + 2].text += ')';
            }
        } else if (calls_one_of(tokens[i], helpers) && !is_plain) {
            tokens[i].text.insert(0, copy_prefix);
            prepend(tokens, tokens[i].call - chunk.begin, "cgc_context");
        } else if (const Replacement* replacement = is_plain ? nullptr : replacement_at(tokens, i)) {
            call_replacement(tokens, i, *replacement);
        }
    }
    if (loop) hand_over_loop(tokens, outline, chunk, *loop);
    return is_plain ? tokens : with_sites(tokens, body);
}

bool can_pick_trip(const Outline& outline, const Line& line) {
    std::vector<const Token*> loops;
    for (const Token& token : outline.tokens) {
        if (token.line == line.second && is_one_of(token, {"for", "while", "do"}) &&
            outline.files[token.file] == line.first)
            loops.push_back(&token);
    }
    return loops.size() == 1 && loops[0]->counts_by_one && !loops[0]->is_sealed;
}

void pick_trips(std::vector<Token>& tokens, const Outline& outline, const std::set<Line>& lines) {
    for (size_t loop = 0; loop < tokens.size(); ++loop) {
        if (!tokens[loop].counts_by_one || !lines.contains({outline.files[tokens[loop].file], tokens[loop].line}))
            continue;
        const auto next = [&](auto from, std::string_view text) {
            return std::ranges::find(from, tokens.end(), text, &Token::text);
        };
        const std::string counter = next(tokens.begin() + loop, "=")[-1].text;
        const auto first = next(tokens.begin() + loop, ";"), second = next(first + 1, ";");
        first->text =
            ", cgc_goes_on = (" + counter + " += cgc_context.trip - (cgc_context.trip != 0), 1); cgc_goes_on && (";
        second->text = "); cgc_goes_on = cgc_context.trip == 0,";
    }
}

void add_unroll_pragmas(std::vector<Token>& tokens, const Outline& outline, const Unrolling& unrolling) {
    for (size_t i = 1; i < tokens.size() && !unrolling.empty(); ++i) {
        const Token& loop = tokens[i];
        // After an attribute a pragma may not stand.
        if (loop.text != "for" || !is_one_of(tokens[i - 1], {";", "{", "}", ")", "else"})) continue;
        const auto times = unrolling.find({outline.files[loop.file], loop.line});
        const auto is_loop_here = [&](const Token& token) {
            return token.file == loop.file && token.line == loop.line && is_one_of(token, {"for", "while", "do"});
        };
        if (times == unrolling.end() || std::ranges::count_if(tokens, is_loop_here) != 1) continue;
        // 0 stands for all of the trips.
        const std::string count = times->second == 0 ? "" : " " + std::to_string(times->second);
        const Token pragma{.text = "#pragma unroll" + count, .kind = Token::Kind::pragma};
        tokens.insert(tokens.begin() + i++, pragma);
    }
}

void make_loads_coherent(std::vector<Token>& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i) {
        // `struct trait<T* __restrict__> {` would become a second `trait<T*>`.
        const bool names_specialisation = tokens[0].text == "template" && i + 2 < tokens.size() &&
                                          tokens[i + 1].text == ">" && is_one_of(tokens[i + 2], {"{", ":"});
        if (tokens[i].text == "__restrict__" && !names_specialisation) tokens[i].text.clear();
    }
}

}  // namespace cgc::kernels
