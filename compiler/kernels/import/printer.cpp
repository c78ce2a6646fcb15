#include "compiler/kernels/import/printer.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cgc::kernels {
namespace {

/// What the C library's macros expand to and NVRTC lacks.
const std::map<std::string_view, std::string_view> nvrtc_definitions{
    {"__builtin_huge_val", "#define __builtin_huge_val() __builtin_bit_cast(double, 0x7ff0000000000000ull)"},
    {"__builtin_huge_valf", "#define __builtin_huge_valf() __builtin_bit_cast(float, 0x7f800000u)"},
    {"__builtin_inf", "#define __builtin_inf() __builtin_bit_cast(double, 0x7ff0000000000000ull)"},
    {"__builtin_inff", "#define __builtin_inff() __builtin_bit_cast(float, 0x7f800000u)"},
    {"__builtin_nan", "#define __builtin_nan(tag) __builtin_bit_cast(double, 0x7ff8000000000000ull)"},
    {"__builtin_nanf", "#define __builtin_nanf(tag) __builtin_bit_cast(float, 0x7fc00000u)"},
    {"__builtin_offsetof", "#define __builtin_offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))"},
    {"__assert_fail", "#define __assert_fail(text, file, line, function) __assertfail(text, file, line, function, 1)"},
};

/// For each file of the C++ library, the public header that includes it and that libcu++ has too. `complex`, `tuple`
/// and `optional` are missing because libcu++ lays them out differently, which would falsify the analysis.
const std::map<std::string_view, std::string_view> public_headers{
    {"algorithm", "algorithm"},
    {"algorithmfwd.h", "algorithm"},
    {"array", "array"},
    {"bit", "bit"},
    {"c++config.h", "cstddef"},
    {"cmath", "cmath"},
    {"concepts", "concepts"},
    {"cstddef", "cstddef"},
    {"limits", "limits"},
    {"move.h", "utility"},
    {"numbers", "numbers"},
    {"numeric", "numeric"},
    {"range_access.h", "iterator"},
    {"ratio", "ratio"},
    {"span", "span"},
    {"stl_algo.h", "algorithm"},
    {"stl_algobase.h", "algorithm"},
    {"stl_function.h", "functional"},
    {"stl_numeric.h", "numeric"},
    {"stl_pair.h", "utility"},
    {"type_traits", "type_traits"},
    {"utility", "utility"},
    {"utility.h", "utility"},
};

/// Names that several headers declare.
const std::map<std::string_view, std::string_view> overloaded_names{
    {"begin", "iterator"}, {"end", "iterator"},  {"get", "utility"}, {"max", "algorithm"},
    {"min", "algorithm"},  {"size", "iterator"}, {"swap", "utility"}};

/// <cmath> takes integers and mixed types as doubles. To NVRTC such a call is ambiguous.
std::string promoting_overloads(const Slice& slice, const Outline& outline) {
    const auto is_used = [&](const char* name) {
        return slice.names.contains(name) && !outline.chunks_by_name.contains(name);
    };
    std::string text;
    for (const char* name : {"acos",   "acosh",   "asin", "asinh", "atan",  "atanh", "cbrt",  "ceil",   "cos",
                             "cosh",   "erf",     "erfc", "exp",   "exp2",  "expm1", "fabs",  "floor",  "lgamma",
                             "llrint", "llround", "log",  "log10", "log1p", "log2",  "lrint", "lround", "nearbyint",
                             "rint",   "round",   "sin",  "sinh",  "sqrt",  "tan",   "tanh",  "tgamma", "trunc"}) {
        if (!is_used(name)) continue;
        text += fmt::format("template <cgc_integer T> __device__ auto {0}(T x) {{ return {0}(double(x)); }}\n", name);
    }
    for (const char* name :
         {"atan2", "copysign", "fdim", "fmax", "fmin", "fmod", "hypot", "nextafter", "pow", "remainder"}) {
        if (!is_used(name)) continue;
        text += fmt::format(
            "template <cgc_number X, cgc_number Y> __device__ double {0}(X x, Y y) {{ return {0}(double(x), "
            "double(y)); }}\n",
            name);
    }
    if (text.empty()) return text;
    return "template <class T> concept cgc_number = !__is_class(T) && requires(T x) { x * x; };\n"
           "template <class T> concept cgc_integer = cgc_number<T> && requires(T x) { ~x; };\n" +
           text;
}

class Preamble {
public:
    Preamble(const Slice& slice, const Outline& outline, const Session& session, Sources& sources)
        : nvrtc_lines_(promoting_overloads(slice, outline)) {
        for (const auto& [name, use] : slice.standard_names) {
            if (add_standard_name(session, name)) continue;
            const SourceRange place =
                use.line == 0 ? SourceRange{} : sources.range_at(outline.files[use.file], {use.line, use.column});
            reject(place, "'std::" + name +
                              "' can't be used in device code; the CUDA toolkit may have 'cuda::std::" + name + "'");
        }
        const LibraryNeeds needs = library_needs(session, slice.names);
        for (const std::string& header : needs.headers) text += "#include <" + header + ">\n";
        for (const std::string& declaration : needs.typedefs) text += declaration + "\n";
        for (const auto& [name, definition] : nvrtc_definitions) {
            if (slice.names.contains(name)) nvrtc_lines_ += std::string(definition) + "\n";
        }
        if (!nvrtc_lines_.empty()) {
            text += "#ifdef __CUDACC_RTC__\n";
            for (const std::string& header : headers_) {
                text += "#include <cuda/std/" + (header == "algorithm" ? "__algorithm_" : header) + ">\n";
            }
            text += nvrtc_lines_ + (headers_.empty() ? "" : "#else\n");
            for (const std::string& header : headers_) text += "#include <" + header + ">\n";
            text += "#endif\n";
        }
        text += type_alias;
        if (slice.names.contains("cgc_load")) {
            text += "template <class T> __device__ __forceinline__ T cgc_load(const T* p) { return *p; }\n";
        }
    }

    std::string text;

private:
    bool add_standard_name(const Session& session, const std::string& name) {
        if (name == "move" || name == "forward" || name == "initializer_list") return true;  // NVRTC has these.
        const auto overloaded = overloaded_names.find(name);
        std::string line = "using ::cuda::std::" + name;
        if (overloaded != overloaded_names.end()) {
            headers_.emplace(overloaded->second);
        } else if (name == "nullptr_t") {
            line = "using nullptr_t = decltype(nullptr)";
        } else if (is_global_library_name(session, name)) {
            line = "using ::" + name;
        } else {
            const auto header = public_headers.find(standard_header(session, name).value_or(""));
            if (header == public_headers.end()) return false;
            headers_.emplace(header->second);
            if (name == "numbers") line = "namespace numbers = ::cuda::std::numbers";
        }
        nvrtc_lines_ += "namespace std { " + line + "; }\n";
        return true;
    }

    Names headers_;
    std::string nvrtc_lines_;
};

/// Writes tokens on the lines that they came from.
class Printer {
public:
    explicit Printer(const Outline& outline) : outline_(outline) {}

    std::string run(const Slice& slice) {
        for (const Piece& piece : slice.pieces) {
            enter(piece.chunk->scope);
            end_line();
            if (piece.chunk->packing != 0)
                write_line("#pragma pack(push, " + std::to_string(piece.chunk->packing) + ")");
            for (const Token& token : piece.tokens) write(token);
            if (piece.chunk->packing != 0) write_line("#pragma pack(pop)");
        }
        enter(0);
        end_line();
        return std::move(text_);
    }

private:
    bool is_within(size_t scope, size_t outer) const {
        while (scope != outer && scope != 0) scope = outline_.scopes[scope].parent;
        return scope == outer;
    }

    void enter(size_t scope) {
        for (; !is_within(scope, scope_); scope_ = outline_.scopes[scope_].parent) write_line("}");
        if (scope == scope_) return;
        const Scope& opened = outline_.scopes[scope];
        enter(opened.parent);
        for (size_t i = opened.begin; i < opened.end; ++i) write(outline_.tokens[i]);
        scope_ = scope;
    }

    bool is_at_line_start() const { return text_.empty() || text_.back() == '\n'; }

    void end_line() {
        if (is_at_line_start()) return;
        text_ += '\n';
        ++line_;
    }

    void write_line(const std::string& line) {
        end_line();
        text_ += line;
        end_line();
    }

    void move_to(const Token& token) {
        constexpr uint32_t most_blank_lines = 3;
        if (token.line == 0 || (token.file == file_ && token.line == line_)) return;
        end_line();
        if (token.file == file_ && token.line >= line_ && token.line <= line_ + most_blank_lines) {
            text_.append(token.line - line_, '\n');
        } else {
            text_ += line_mark(token.line, outline_.files[token.file]);
        }
        file_ = token.file;
        line_ = token.line;
    }

    void write(const Token& token) {
        if (token.text.empty()) {
            owes_space_ |= token.follows_space;
            return;
        }
        move_to(token);
        if (token.kind == Token::Kind::pragma) return write_line(token.text);
        if (is_at_line_start()) {
            constexpr uint32_t deepest_indent = 120;
            text_.append(std::clamp(token.column, 1U, deepest_indent) - 1, ' ');
        } else if (text_.back() != ' ' && (token.follows_space || owes_space_ || needs_space(text_, token.text))) {
            text_ += ' ';
        }
        owes_space_ = false;
        text_ += token.text;
        line_ += std::ranges::count(token.text, '\n');
    }

    const Outline& outline_;
    std::string text_;
    size_t scope_ = 0;
    uint32_t file_ = UINT32_MAX;
    uint32_t line_ = 0;
    bool owes_space_ = false;
};

}  // namespace

std::string print(const Slice& slice, const Outline& outline, const Session& session, Sources& sources) {
    return Preamble(slice, outline, session, sources).text + Printer(outline).run(slice);
}

}  // namespace cgc::kernels
