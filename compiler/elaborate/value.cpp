#include "compiler/elaborate/value.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "grammar/tokens.hpp"

namespace cgc::elaborate {
namespace {

using format::is_floating;
using format::is_signed;
using format::Scalar;
using format::size_of;

TypeRef respelled(ScalarType scalar, std::string spelling) {
    Type type = *type_of(scalar);
    type.spelling = std::move(spelling);
    return std::make_shared<const Type>(std::move(type));
}

template <class Number, class Format>
std::optional<Number> read_number(std::string_view& text, Format format, SourceRange range) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, format);
    if (error == std::errc::result_out_of_range) reject(range, "this number is out of its type's range");
    if (error != std::errc{}) return std::nullopt;
    text.remove_prefix(end - text.data());
    return number;
}

std::optional<Value> floating_literal(ir::ExprPool& exprs, std::string_view text, bool is_hex, SourceRange range) {
    const auto format = is_hex ? std::chars_format::hex : std::chars_format::general;
    const ScalarType type = text.ends_with('f') ? ScalarType::f32 : ScalarType::f64;
    const std::optional<double> number = type == ScalarType::f32
                                             ? std::optional<double>(read_number<float>(text, format, range))
                                             : read_number<double>(text, format, range);
    if (!number || !(text.empty() || text == "f" || text == "l")) return std::nullopt;
    return Value{type_of(type), {exprs.constant(Scalar::from_double(type, *number))}};
}

std::optional<Value> integer_literal(ir::ExprPool& exprs, std::string_view text, int base, SourceRange range) {
    const std::optional<uint64_t> number = read_number<uint64_t>(text, base, range);
    const bool is_unsigned = text.starts_with('u') || text.ends_with('u');
    if (is_unsigned) text = text.substr(text.starts_with('u') ? 1 : 0, text.size() - 1);
    if (!number || !(text.empty() || text == "l" || text == "ll")) return std::nullopt;

    for (const ScalarType type : {ScalarType::i32, ScalarType::u32, ScalarType::i64, ScalarType::u64}) {
        const bool sign_suits = is_signed(type) ? !is_unsigned : is_unsigned || base != 10;
        const bool is_long_enough = text.empty() || size_of(type) == 8;
        if (!sign_suits || !is_long_enough || !ir::Interval::of_type(type).contains(*number)) continue;
        const char* const long_long = is_signed(type) ? "long long" : "unsigned long long";
        return Value{text == "ll" ? respelled(type, long_long) : type_of(type), {exprs.constant({type, *number})}};
    }
    reject(range, "this number is out of its type's range");
}

/// The text between a literal's quotes, with its escapes replaced.
std::string unescape(std::string_view literal) {
    constexpr std::string_view letters = "abfnrtv", meanings = "\a\b\f\n\r\t\v";
    std::string result;
    const char* const end = &literal.back();
    for (const char* at = literal.data() + 1; at < end;) {
        const char c = *at++;
        unsigned code = 0;
        if (c != '\\') {
            result += c;
        } else if (*at == 'x') {
            at = std::from_chars(at + 1, end, code, 16).ptr;
            result += static_cast<char>(code);
        } else if (*at >= '0' && *at <= '7') {
            at = std::from_chars(at, std::min(at + 3, end), code, 8).ptr;
            result += static_cast<char>(code);
        } else {
            const size_t letter = letters.find(*at);
            result += letter == std::string_view::npos ? *at : meanings[letter];
            ++at;
        }
    }
    return result;
}

std::string spell_scalar(const Type& type, Scalar value) {
    std::string text;
    if (value.type == ScalarType::boolean) {
        text = value.bits != 0 ? "true" : "false";
    } else if (!is_floating(value.type)) {
        text = is_signed(value.type) ? std::to_string(value.as_integer()) : std::to_string(value.bits) + "U";
    } else if (const double number = value.as_double(); std::isfinite(number)) {
        text = fmt::format("{:a}", number);
    } else {
        text = std::isnan(number) ? "__builtin_nan(\"\")"
               : number > 0       ? "__builtin_huge_val()"
                                  : "-__builtin_huge_val()";
    }
    const bool has_its_type = (type.spelling == "int" && value.as_integer() >= 0) || type.spelling == "bool";
    return has_its_type ? text : fmt::format("(({}){})", type.spelling, text);
}

std::optional<std::string> spell_leaves(const ir::ExprPool& exprs, const Type& type, const Expr*& leaf) {
    if (is_scalar(type) || is_pointer(type)) {
        const std::optional<Scalar> value = exprs.as_constant(*leaf++);
        if (!value || (is_pointer(type) && value->bits != 0)) return std::nullopt;
        return is_pointer(type) ? "nullptr" : spell_scalar(type, *value);
    }
    if (type.is_opaque || !(type.is_aggregate || type.spelling == "dim3")) return std::nullopt;
    std::vector<std::string> parts;
    for (size_t i = 0; i < (is_array(type) ? type.count : type.fields.size()); ++i) {
        std::optional<std::string> part =
            spell_leaves(exprs, is_array(type) ? *type.element : *type.fields[i].type, leaf);
        if (!part) return std::nullopt;
        parts.push_back(std::move(*part));
    }
    return fmt::format("{}{{{}}}", is_array(type) ? "" : type.spelling, fmt::join(parts, ", "));
}

}  // namespace

const TypeRef& type_of(ScalarType scalar) {
    static const std::vector<TypeRef> types = [] {
        std::vector<TypeRef> all;
        for (int i = 0; i <= static_cast<int>(ScalarType::f64); ++i)
            all.push_back(kernels::scalar_type(static_cast<ScalarType>(i)));
        return all;
    }();
    return types[static_cast<size_t>(scalar)];
}

const TypeRef& nullptr_type() {
    static const TypeRef type = [] {
        Type pointer = *kernels::pointer_to(kernels::void_type());
        pointer.spelling = "decltype(nullptr)";
        return std::make_shared<const Type>(std::move(pointer));
    }();
    return type;
}

bool same_type(const Type& a, const Type& b) {
    if (a.kind != b.kind) return false;
    if (is_pointer(a) || is_array(a))
        return a.points_to_const == b.points_to_const && a.count == b.count && same_type(*a.element, *b.element);
    return a.spelling == b.spelling && (a.size == b.size || a.size == 0 || b.size == 0);
}

size_t leaf_count(const Type& type) {
    if (is_array(type)) return type.count * leaf_count(*type.element);
    return is_scalar(type) || is_pointer(type) ? 1 : kernels::leaves(type).size();
}

TypeRef promoted(const TypeRef& type) {
    if (size_of(type->scalar) < 4) return type_of(is_floating(type->scalar) ? ScalarType::f32 : ScalarType::i32);
    if (!type->is_enum) return type;
    // A plain enum is stored as unsigned when it has no negative value, yet it promotes to int.
    return type_of(type->scalar == ScalarType::u32 ? ScalarType::i32 : type->scalar);
}

TypeRef common_type(const TypeRef& a, const TypeRef& b) {
    if (is_floating(a->scalar) && a->scalar == b->scalar) return a;
    // After promotion, ScalarType's order is that of the conversions.
    const TypeRef left = promoted(a), right = promoted(b);
    if (left->scalar == right->scalar) return left->spelling.size() >= right->spelling.size() ? left : right;
    return left->scalar > right->scalar ? left : right;
}

Value zero(ir::ExprPool& exprs, const TypeRef& type) {
    Value value{type};
    for (const kernels::Leaf& leaf : kernels::leaves(*type)) value.leaves.push_back(exprs.integer(0, leaf.type));
    return value;
}

Value from_constant(ir::ExprPool& exprs, const kernels::Constant& constant) {
    Value value{constant.type};
    for (const Scalar leaf : constant.leaves) value.leaves.push_back(exprs.constant(leaf));
    return value;
}

Known known(const ir::ExprPool& exprs, const Value& value) {
    Known latest = Known::compile_time;
    for (const Expr leaf : value.leaves) latest = std::max(latest, exprs.known(leaf));
    return latest;
}

Expr product(ir::ExprPool& exprs, const std::vector<Expr>& extents) {
    Expr result = exprs.integer(1);
    for (const Expr extent : extents) result = exprs.binary(Op::multiply, result, extent);
    return result;
}

Value literal(ir::ExprPool& exprs, const Node& node, SourceRange range) {
    if (node.kind == Kind::character) {
        const std::string text = unescape(node.text);
        if (text.size() != 1) reject(range, "a character literal must hold one byte");
        return {respelled(ScalarType::i8, "char"), {exprs.integer(text[0], ScalarType::i8)}};
    }
    std::string lower;
    for (const char c : node.text) {
        if (c != '\'') lower += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    const bool is_hex = lower.starts_with("0x"), is_binary = lower.starts_with("0b");
    const std::string_view digits = std::string_view(lower).substr(is_hex || is_binary ? 2 : 0);
    const int base = is_hex ? 16 : is_binary ? 2 : digits[0] == '0' ? 8 : 10;
    const bool is_real = !is_binary && digits.find_first_of(is_hex ? "p" : ".e") != std::string_view::npos;
    std::optional<Value> value =
        is_real ? floating_literal(exprs, digits, is_hex, range) : integer_literal(exprs, digits, base, range);
    if (!value) reject(range, fmt::format("'{}' is not a valid number", node.text));
    return std::move(*value);
}

std::string string_value(const Node& node) {
    std::string result;
    for (const syntax::Token& token : syntax::tokenize(node.text)) {
        if (token.kind != syntax::Token::Kind::string) continue;
        const std::string_view text = token.text(node.text);
        const size_t open = text.find('(');
        result += text[0] == '"' ? unescape(text) : std::string(text.substr(open + 1, text.rfind(')') - open - 1));
    }
    return result;
}

std::optional<std::string> spell(const ir::ExprPool& exprs, const Value& value) {
    const Expr* leaf = value.leaves.data();
    return spell_leaves(exprs, *value.type, leaf);
}

std::string placeholder(const Type& type) {
    return &type == nullptr_type().get() ? "nullptr" : "*(" + type.spelling + "*)0";
}

std::string to_string(ir::Wide number) { return fmt::to_string(number); }

}  // namespace cgc::elaborate
