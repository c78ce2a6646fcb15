#include "compiler/signature/draft.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/elaborate/value.hpp"

namespace cgc::signature {
namespace {

using elaborate::is_array;
using elaborate::is_pointer;
using elaborate::is_scalar;
using format::ScalarType;
using kernels::HostParameter;
using kernels::Type;
using kernels::TypeRef;
using Kind = Parameter::Kind;

/// A struct with more scalars than this stays one parameter.
constexpr size_t most_members = 128;

bool may_be_size(const Type& type) { return elaborate::is_integer(type) && !type.is_enum && type.size > 1; }

bool holds(const Type& type, bool (*test)(const Type&)) {
    if (is_array(type)) return holds(*type.element, test);
    return test(type) || std::ranges::any_of(type.fields, [&](const auto& field) { return holds(*field.type, test); });
}

bool is_plain_data(const Type& type) { return type.size > 0 && type.is_trivially_copyable && !holds(type, is_pointer); }

/// Whether braces can put it together from its members, each of which is then a parameter.
bool can_take_apart(const Type& type) {
    return type.size > 0 && !type.is_opaque && (type.is_aggregate || type.spelling == "dim3") &&
           elaborate::leaf_count(type) <= most_members;
}

std::string spell(const format::Scalar& value, const Type& type) {
    if (type.is_enum) return fmt::format("({})({})", type.spelling, value.as_integer());
    if (value.type == ScalarType::boolean) return value.bits != 0 ? "true" : "false";
    if (value.type == ScalarType::u64) return fmt::format("{}{}", value.bits, value.as_integer() < 0 ? "ULL" : "");
    if (value.type == ScalarType::i64 && value.as_integer() == INT64_MIN) return fmt::format("{} - 1", -INT64_MAX);
    if (!format::is_floating(value.type)) {
        return fmt::to_string(format::Scalar::from_bytes(value.type, &value.bits).as_integer());
    }
    const double number = value.as_double();
    if (std::isnan(number)) return "NAN";
    if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
    return value.type == ScalarType::f32 ? fmt::to_string(static_cast<float>(number)) : fmt::to_string(number);
}

class Drafter {
public:
    explicit Drafter(const kernels::HostFunction& function)
        : function_(function), draft_{function.own_name, function.declaration} {}

    Draft run() && {
        for (const HostParameter& parameter : function_.parameters) taken_.insert(parameter.name);
        const std::string callee =
            function_.class_name.empty() ? "::" + function_.name : make_object() + "." + method_name();
        for (const HostParameter& parameter : function_.parameters) taken_.erase(parameter.name);
        draft_.call = fmt::format("{}({})", callee, arguments(function_.parameters, function_.is_overloaded));

        // A status is always success.
        const TypeRef& result = function_.result;
        if (result && is_plain_data(*result) && result->spelling != "cudaError") {
            draft_.result = add({Kind::element, "result", result, function_.declaration});
            draft_.parameters.back().direction = "out";
        }
        for (Parameter& parameter : draft_.parameters) {
            if (parameter.kind == Kind::array) parameter.count_name = new_name(parameter.name + "_count");
        }
        return std::move(draft_);
    }

private:
    std::string new_name(std::string name) {
        while (!taken_.insert(name).second) name += '_';
        return name;
    }

    std::string add(Parameter parameter) {
        parameter.name = new_name(parameter.name);
        if (parameter.is_const) parameter.direction = "in";
        return draft_.parameters.emplace_back(std::move(parameter)).name;
    }

    /// With its template arguments.
    std::string method_name() const {
        const size_t start = function_.name.find("::" + function_.own_name + "<");
        return start == std::string::npos ? function_.own_name : function_.name.substr(start + 2);
    }

    std::string make_object() {
        std::string given;
        if (function_.constructors.size() == 1) {
            given = arguments(function_.constructors.front(), false);
        } else {
            draft_.obstacles.push_back(
                {function_.declaration,
                 fmt::format("'{}' is a method, and '{}' has {}", function_.own_name, function_.class_name,
                             counted(function_.constructors.size(), "public constructor"))});
            given = "/* its arguments */";
        }
        std::string name = new_name("object");
        draft_.preparations.push_back(
            fmt::format("{} {}{};", function_.class_name, name, given.empty() ? "" : "(" + given + ")"));
        return name;
    }

    std::string arguments(const std::vector<HostParameter>& parameters, bool is_overloaded) {
        std::vector<std::string> texts;
        for (const HostParameter& parameter : parameters) {
            const size_t before = draft_.parameters.size();
            const std::string name =
                parameter.name.empty() ? fmt::format("argument_{}", texts.size() + 1) : parameter.name;
            std::optional<std::string> text = parameter.type ? argument(parameter, name) : std::nullopt;
            if (!text) {
                draft_.parameters.resize(before);
                if (parameter.has_default) break;
                draft_.obstacles.push_back(
                    {parameter.declaration,
                     fmt::format("a graph's parameter can't stand for '{}', a '{}'", name, parameter.written_type)});
                text = fmt::format("/* {} */", name);
            } else if (is_overloaded && !parameter.is_mutable_reference && !text->starts_with('(') &&
                       (may_be_size(*parameter.type) || is_pointer(*parameter.type))) {
                text = fmt::format("({}){}", parameter.type->spelling, *text);
            }
            texts.push_back(std::move(*text));
        }
        return fmt::to_string(fmt::join(texts, ", "));
    }

    std::optional<std::string> argument(const HostParameter& parameter, const std::string& name) {
        const TypeRef& type = parameter.type;
        const SourceRange where = parameter.declaration;
        if (parameter.is_library_handle) {
            return parameter.is_mutable_reference ? local(*type, name, "nullptr") : "nullptr";
        }
        // What the function leaves in a struct of pointers would be lost.
        if (parameter.is_mutable_reference)
            return is_plain_data(*type) ? std::optional(add({Kind::element, name, type, where})) : std::nullopt;
        if (parameter.is_texture) return add({Kind::scalar, name, type, where});

        const bool points_to_settings = is_pointer(*type) && type->points_to_const && !type->element->fields.empty() &&
                                        holds(*type->element, is_pointer);
        const TypeRef& passed = points_to_settings ? type->element : type;
        std::span<const format::Scalar> defaults;
        if (parameter.default_value && parameter.default_value->type->spelling == passed->spelling)
            defaults = parameter.default_value->leaves;
        std::optional<std::string> text = value(passed, name, where, defaults);
        if (!text || !text->starts_with('{')) return text;
        return (points_to_settings ? "&" : "") + local(*passed, name, *text);
    }

    std::string local(const Type& type, const std::string& name, const std::string& value) {
        std::string variable = new_name(name);
        draft_.preparations.push_back(
            fmt::format("{} {}{}{};", type.spelling, variable, value.starts_with('{') ? "" : " = ", value));
        return variable;
    }

    /// A parameter's name, or braces round those of a struct's members. `defaults` is empty, or has each scalar's.
    std::optional<std::string> value(const TypeRef& type, const std::string& name, SourceRange where,
                                     std::span<const format::Scalar> defaults) {
        if (is_pointer(*type)) return pointer(*type, name, where);
        if (is_scalar(*type)) {
            const std::string preset = defaults.empty() ? "" : spell(defaults.front(), *type);
            const bool is_size = may_be_size(*type) && !preset.starts_with('-');
            return add({is_size ? Kind::size : Kind::scalar, name, type, where, preset});
        }
        const bool has_parts_to_know = is_array(*type) || holds(*type, is_pointer) || holds(*type, may_be_size);
        if (!can_take_apart(*type) || (!has_parts_to_know && defaults.empty())) {
            if (!is_plain_data(*type) || is_array(*type)) return std::nullopt;
            return add({Kind::scalar, name, type, where});
        }
        std::vector<kernels::Field> members = type->fields;
        for (uint64_t i = 0; i < type->count; ++i) members.push_back({std::to_string(i), 0, type->element});
        std::vector<std::string> texts;
        for (const kernels::Field& member : members) {
            const std::optional<std::string> text = value(member.type, name + "_" + member.name, where, defaults);
            if (!text) return std::nullopt;
            texts.push_back(*text);
            if (!defaults.empty()) defaults = defaults.subspan(elaborate::leaf_count(*member.type));
        }
        return fmt::format("{{{}}}", fmt::join(texts, ", "));
    }

    std::optional<std::string> pointer(const Type& type, const std::string& name, SourceRange where) {
        if (type.element->spelling == "CUstream_st") return "nullptr";
        const bool is_untyped = type.element->kind == Type::Kind::void_type;
        const TypeRef element = is_untyped ? kernels::scalar_type(ScalarType::u8) : type.element;
        if (!is_plain_data(*element)) return std::nullopt;
        const std::string array = add({.kind = Kind::array,
                                       .name = name,
                                       .type = element,
                                       .declaration = where,
                                       .is_const = type.points_to_const});
        // In a graph, an array of any rank stands for its first element.
        return is_array(*element) ? fmt::format("({}){}", type.spelling, array) : array;
    }

    const kernels::HostFunction& function_;
    Draft draft_;
    std::set<std::string> taken_;
};

std::string with_default(const std::string& declaration, const std::string& value) {
    return value.empty() ? declaration : declaration + " = " + value;
}

}  // namespace

Draft draft_of(const kernels::HostFunction& function) { return Drafter(function).run(); }

std::string array_declaration(const Parameter& array, std::string_view extent) {
    std::string brackets = array.kind == Kind::array ? fmt::format("[{}]", extent) : "";
    const Type* element = array.type.get();
    for (; is_array(*element); element = element->element.get()) brackets += fmt::format("[{}]", element->count);
    return fmt::format("{} {}{}", element->spelling, array.name, brackets);
}

std::string text_of(const Draft& draft) {
    std::vector<std::string> declarations;
    for (const Parameter& parameter : draft.parameters) {
        if (!parameter.is_memory()) {
            const std::string type = parameter.kind == Kind::size ? "size" : parameter.type->spelling;
            declarations.push_back(with_default(type + " " + parameter.name, parameter.default_value));
            continue;
        }
        const bool is_counted = parameter.kind == Kind::array && parameter.extent.empty();
        if (is_counted) declarations.push_back(with_default("size " + parameter.count_name, parameter.default_count));
        declarations.push_back(parameter.direction + " " +
                               array_declaration(parameter, is_counted ? parameter.count_name : parameter.extent));
    }
    constexpr size_t widest_line = 120;
    const std::string head = fmt::format("graph {}(", draft.name);
    std::string text = fmt::format("{}{}) {{\n", head, fmt::join(declarations, ", "));
    if (text.size() > widest_line)
        text = fmt::format("{}{}) {{\n", head, fmt::join(declarations, ",\n" + std::string(head.size(), ' ')));
    for (const std::string& statement : draft.preparations) text += fmt::format("    {}\n", statement);
    return text + fmt::format("    {}\n}}\n", draft.statement());
}

}  // namespace cgc::signature
