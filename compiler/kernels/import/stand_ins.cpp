#include "compiler/kernels/import/stand_ins.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclTemplate.h>
#include <fmt/core.h>

#include "compiler/kernels/import/copies.hpp"
#include "compiler/kernels/import/replacements.hpp"
#include "compiler/kernels/import/session.hpp"
#include "compiler/support/toolkit.hpp"

namespace cgc::kernels {
namespace {

/// What NVRTC lacks of <cuda.h>, and of what the C library's macros expand to.
const std::map<std::string_view, std::string_view> nvrtc_definitions{
    {"CUtensorMap", "typedef struct alignas(128) CUtensorMap_st { unsigned long opaque[16]; } CUtensorMap;"},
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
    {"stl_iterator_base_funcs.h", "iterator"},
    {"stl_iterator_base_types.h", "iterator"},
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
std::string promoting_overloads(const Slice& slice) {
    Names own;
    for (const Piece& piece : slice.pieces) {
        if (piece.chunk->scope == 0) own.insert(piece.chunk->names.begin(), piece.chunk->names.end());
    }
    const auto is_used = [&](const char* name) { return slice.library.names.contains(name) && !own.contains(name); };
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
    if (is_used("fma")) {
        text +=
            "template <cgc_number X, cgc_number Y, cgc_number Z> __device__ double fma(X x, Y y, Z z) { return "
            "fma(double(x), double(y), double(z)); }\n";
    }
    if (text.empty()) return text;
    return "template <class T> concept cgc_number = !__is_class(T) && requires(T x) { x * x; };\n"
           "template <class T> concept cgc_integer = cgc_number<T> && requires(T x) { ~x; };\n" +
           text;
}

/// Under NVRTC the toolkit's headers may have declared `int64_t` and its like as `long long`. They are `long` to nvcc
/// and in the types that the analysis spells, so the user's code gets names of its own for them.
std::string integer_names(const LibraryNeeds& needs, bool has_headers, const Slice& slice) {
    std::string text;
    for (const auto& [name, type] : needs.typedefs) {
        const bool may_differ = type.ends_with("long") && (name.starts_with("int") || name.starts_with("uint"));
        if (!has_headers || !may_differ) {
            text += fmt::format("typedef {} {};\n", type, name);
        } else if (!slice.names.contains("ptx")) {  // Its functions take pointers to the toolkit's own.
            text += fmt::format(
                "typedef {0} cgc_{1};\nnamespace cuda::std {{ using ::cgc_{1}; }}\n#define {1} cgc_{1}\n", type, name);
        }
    }
    return text;
}

/// The class template of namespace std by this name, if the slice specialises it.
const clang::ClassTemplateDecl* specialised_template(const Slice& slice, std::string_view name) {
    for (const Piece& piece : slice.pieces) {
        for (const clang::Decl* declaration : piece.chunk->declarations) {
            const auto* special = dyn_cast<clang::ClassTemplateSpecializationDecl>(declaration);
            if (special && special->isInStdNamespace() && special->getName() == llvm::StringRef(name))
                return special->getSpecializedTemplate();
        }
    }
    return nullptr;
}

/// A using-declaration can't be specialised, so such a template derives from libcu++'s.
std::string specialisable(const clang::ClassTemplateDecl& pattern) {
    std::string parameters, arguments;
    for (const clang::NamedDecl* parameter : *pattern.getTemplateParameters()) {
        const std::string name = fmt::format("{}T{}", arguments.empty() ? "" : ", ", parameters.size());
        const char* pack = parameter->isParameterPack() ? "..." : "";
        parameters += fmt::format("{}{}{} {}", arguments.empty() ? "" : ", ",
                                  isa<clang::TemplateTypeParmDecl>(parameter) ? "class" : "auto", pack,
                                  name.substr(name.find('T')));
        arguments += name + pack;
    }
    const std::string name = pattern.getName().str();
    std::string text =
        fmt::format("template <{0}> struct {1} : ::cuda::std::{1}<{2}> {{}};", parameters, name, arguments);
    if (name == "numeric_limits") text += " template <class T> struct numeric_limits<const T> : numeric_limits<T> {};";
    return "namespace std { " + text + " }\n";
}

/// libcu++ has these only for its own types. Without them a `const` structured binding would take the members.
/// Later toolkits have them for all types, and the constraints make these distinct from those.
constexpr std::string_view const_tuple_traits = R"(namespace std {
template <class T> requires requires { tuple_size<T>::value; } struct tuple_size<const T> : tuple_size<T> {};
template <size_t I, class T> requires true
struct tuple_element<I, const T> { using type = const typename tuple_element<I, T>::type; };
}
)";

/// The slice is preprocessed already, so a macro of a header or of NVRTC mustn't touch the user's names.
std::string undefined_macros(const Slice& slice, const Session& session, bool has_headers) {
    std::string text;
    for (const std::string& name : slice.names) {
        if (name.starts_with("__") || slice.library.names.contains(name)) continue;
        // Under NVRTC the headers define some macros that Clang never saw.
        const bool looks_like_one = name.size() > 2 && !llvm::isDigit(name[0]) && llvm::none_of(name, llvm::isLower);
        if (session.context().Idents.get(name).hadMacroDefinition() || (has_headers && looks_like_one))
            text += "#undef " + name + "\n";
    }
    return text;
}

}  // namespace

std::optional<StandIn> standard_stand_in(const Session& session, const std::string& name) {
    const auto in_std = [](const std::string& line) { return "namespace std { " + line + "; }\n"; };
    if (name == "move" || name == "forward" || name == "initializer_list") return StandIn{};
    if (name == "nullptr_t") return StandIn{.declaration = in_std("using nullptr_t = decltype(nullptr)")};
    // Thrust names it in handlers that device code never reaches.
    if (name == "exception")
        return StandIn{"exception", "cstddef", in_std("struct exception { __device__ const char* what() const; }")};
    // libcu++ declares these itself, for structured bindings.
    if (name == "tuple_size" || name == "tuple_element") return StandIn{"utility", "utility"};

    std::string header;
    if (const auto overloaded = overloaded_names.find(name); overloaded != overloaded_names.end()) {
        header = overloaded->second;
    } else if (is_global_library_name(session, name)) {
        return StandIn{.declaration = in_std("using ::" + name)};
    } else if (const auto found = public_headers.find(standard_header(session, name).value_or(""));
               found != public_headers.end()) {
        header = found->second;
    } else {
        return std::nullopt;
    }
    // Only some toolkits have <cuda/std/algorithm>, but all have a header for each algorithm.
    const std::string own_header = header == "algorithm" ? "__algorithm/" + name + ".h" : header;
    if (!exists(toolkit_root() / "include/cccl/cuda/std" / own_header)) return std::nullopt;
    return StandIn{
        header, own_header,
        in_std(name == "numbers" ? "namespace numbers = ::cuda::std::numbers" : "using ::cuda::std::" + name)};
}

std::string preamble(const Slice& slice, const Outline& outline, const Session& session) {
    const LibraryNeeds& needs = slice.library;
    Names standard_headers, own_headers;
    std::string for_nvrtc = promoting_overloads(slice);
    for (const auto& [name, definition] : nvrtc_definitions) {
        if (slice.names.contains(name)) for_nvrtc += std::string(definition) + "\n";
    }
    for (const auto& [name, place] : needs.standard_names) {
        const StandIn stand_in = standard_stand_in(session, name).value();
        if (!stand_in.header.empty()) {
            standard_headers.insert(stand_in.header);
            own_headers.insert(stand_in.own_header);
        }
        if (stand_in.declaration.empty()) continue;
        // Should libcu++ lack the name, NVRTC reports that where it is used.
        if (const std::optional<size_t> use = session.token_at(place); use && !stand_in.header.empty())
            for_nvrtc += line_mark(outline.tokens[*use].line, outline.files[outline.tokens[*use].file]);
        const clang::ClassTemplateDecl* specialised = specialised_template(slice, name);
        for_nvrtc += specialised ? specialisable(*specialised) : stand_in.declaration;
    }
    if (specialised_template(slice, "tuple_size")) for_nvrtc += const_tuple_traits;

    std::string text;
    const bool has_headers = !needs.headers.empty() || !standard_headers.empty();
    for (const std::string& header : needs.headers) text += "#include <" + header + ">\n";
    // In a conditional of their own, with no token, these can be precompiled.
    if (!own_headers.empty()) {
        text += "#ifdef __CUDACC_RTC__\n";
        for (const std::string& header : own_headers) text += "#include <cuda/std/" + header + ">\n";
        text += "#endif\n";
    }
    if (has_headers || !for_nvrtc.empty() || !needs.typedefs.empty()) {
        text += "#ifdef __CUDACC_RTC__\n" + integer_names(needs, has_headers, slice) + for_nvrtc + "#else\n";
        for (const std::string& header : standard_headers) text += "#include <" + header + ">\n";
        text += integer_names(needs, false, slice) + "#endif\n";
    }
    for (const std::string& name : needs.namespaces) text += "namespace " + name + " {}\n";
    // CUB includes some of Thrust, which mustn't clash with what the slice has of it.
    if (slice.names.contains("thrust") &&
        llvm::any_of(needs.headers, [](auto& one) { return one.starts_with("cub/"); }))
        text += "#define thrust cgc_thrust\n";
    text += undefined_macros(slice, session, has_headers);
    text += type_alias;
    text += site_declarations;
    text += define_replacements(slice.names);
    if (slice.names.contains("cgc_called_host_function")) {
        text +=
            "[[noreturn]] __device__ inline void cgc_called_host_function(const char* file, int line, const char* "
            "name) {\n"
            "    __assert_fail(\"device code calls no host function\", file, line, name);\n"
            "    __builtin_unreachable();\n"
            "}\n";
    }
    if (slice.names.contains("cgc_pow")) {
        text +=
            "template <class X, class Y> __device__ __forceinline__ auto cgc_pow(X x, Y y) { return pow(x, y); }\n"
            "__device__ __forceinline__ double cgc_pow(float x, int y) { return pow(double(x), double(y)); }\n";
    }
    return text;
}

}  // namespace cgc::kernels
