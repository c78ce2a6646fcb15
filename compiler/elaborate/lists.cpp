// A list of arrays is a constant array of pointers, each with its own shape. Each member of the compiled graph's is a
// parameter and a buffer of its own, so nothing after the elaborator knows of lists:
//
//     in list float w[l < 2][n >> l]      =>      in float "w[0]"[n], in float "w[1]"[n >> 1]
#include <fmt/format.h>

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

using syntax::Parameter;

constexpr int64_t longest_list = 4096;

}  // namespace

std::vector<uint32_t> Elaborator::place_parameters(const std::vector<Parameter>& parameters) {
    const auto lay_out = [&](const auto& count_of) {
        std::vector<uint32_t> places{0};
        builder_.parameter_ranges.clear();
        for (const Parameter& parameter : parameters) {
            places.push_back(places.back() + count_of(parameter));
            builder_.parameter_ranges.resize(places.back(), range(parameter.name));
        }
        builder_.graph.parameters.assign(places.back(), {});
        return places;
    };
    std::vector<uint32_t> places = lay_out([](const Parameter&) -> size_t { return 1; });
    if (std::ranges::none_of(parameters, &Parameter::length)) return places;

    // A length may use any fixed size, so those are declared once in advance. Errors are reported the second time.
    const auto quietly = [](const auto& action) -> size_t {
        try {
            return action();
        } catch (const Rejection&) {
            return 1;
        }
    };
    const Variables::Scope scope(variables());
    for (uint32_t i = 0; i < parameters.size(); ++i) {
        if (parameters[i].keyword != "size" || parameters[i].bound) continue;
        quietly([&] {
            declare_parameter(parameters[i], i);
            return 1;
        });
    }
    return lay_out([&](const Parameter& parameter) {
        return quietly([&] { return parameter.length ? list_length(parameter) : 1; });
    });
}

size_t Elaborator::list_length(const Parameter& list) {
    const Expr written = index(*list.length, "a list's length");
    builder_.need(written, Known::compile_time, range(*list.length), "a list's length");
    const int64_t length = exprs_.as_integer(written).value_or(1);
    if (length < 1 || length > longest_list)
        reject(range(*list.length), fmt::format("a list must have 1 to {} arrays, not {}", longest_list, length));
    return length;
}

Elaborator::Extents Elaborator::member_extents(const Parameter& list, size_t position, const Type& element) {
    count_step();
    if (!list.position) return extents(list.extents, element);
    if (const Variable* other = variables().find(list.position->text)) {
        reject(range(*list.position), fmt::format("'{}' is declared twice", list.position->text),
               {{other->declaration, "the first declaration is here"}});
    }
    const Variables::Scope scope(variables());
    variables().declare({.name = list.position, .declaration = range(*list.position), .is_const = true},
                        Value{type_of(ScalarType::i64), {exprs_.integer(static_cast<int64_t>(position))}});
    return extents(list.extents, element);
}

void Elaborator::declare_list(const Parameter& list, const TypeRef& element, std::vector<Expr> pointers,
                              std::vector<Shape> shapes) {
    const bool read_only = list.keyword == "in";
    for (Shape& shape : shapes) shape.read_only = read_only;
    const TypeRef type = kernels::array_of(kernels::pointer_to(element), pointers.size());
    variables().declare(
        {.name = &list.name, .declaration = range(list.name), .is_const = true, .members = std::move(shapes)},
        Value{type, std::move(pointers)});
}

void Elaborator::declare_list_parameter(const Parameter& list, uint32_t first, uint32_t end) {
    const TypeRef element = parameter_type(list);
    if (list_length(list) != end - first)
        reject(range(*list.length), "a list's length may use only constants and fixed sizes");
    std::vector<Expr> pointers;
    std::vector<Shape> shapes;
    for (uint32_t index = first; index < end; ++index) {
        format::Parameter& declaration = builder_.graph.parameters[index].declaration = describe(list);
        declaration.name = format::member_name(list.name.text, index - first);
        const Extents size = member_extents(list, index - first, *element);
        pointers.push_back(add_argument(list, index, *element, size));
        shapes.push_back(size.shape());
    }
    declare_list(list, element, std::move(pointers), std::move(shapes));
}

Value Elaborator::bind_list(const Parameter& list, const Node& argument, Frame& callee, const TypeRef& element) {
    const auto in_callee = [&](const auto& action) {
        const InFrame inside(*this, callee);
        return action();
    };
    const SourceRange where = range(argument);
    const size_t length = in_callee([&] { return list_length(list); });
    const bool is_written_out = argument.kind == Kind::braces;
    const Place whole = is_written_out ? Place{} : place(argument);
    if (!is_written_out && (!is_array(*whole.type) || !is_pointer(*whole.type->element)))
        reject(where, fmt::format("'{}' needs a list, an array of pointers, or arrays in braces", list.name.text));
    if (const size_t given = is_written_out ? argument.children.size() : whole.type->count;
        is_written_out ? given != length : given < length)
        reject(where, fmt::format("'{}' needs {} arrays, not {}", list.name.text, length, given));

    const TypeRef pointer_type = kernels::pointer_to(element, true);
    std::vector<Expr> pointers;
    std::vector<Shape> shapes;
    for (size_t i = 0; i < length; ++i) {
        const SourceRange own = is_written_out ? range(argument.children[i]) : where;
        Value pointer =
            is_written_out ? evaluate(argument.children[i])
                           : variables().read(variables().element(whole, exprs_.integer(static_cast<int64_t>(i))), own);
        if (list.keyword != "in" && is_pointer(*pointer.type)) variables().check_writable(pointer, own);
        pointer = for_device(convert(builder_, pointer, pointer_type, own));
        builder_.stabilise(pointer.leaves);
        const Extents size = in_callee([&] { return member_extents(list, i, *element); });
        if (!exprs_.as_integer(pointer.expr())) {
            builder_.require_room(pointer.expr(), size.bytes, own,
                                  fmt::format("the parameter '{}'", format::member_name(list.name.text, i)));
        }
        pointers.push_back(pointer.expr());
        shapes.push_back(size.shape());
    }
    in_callee([&] { declare_list(list, element, pointers, std::move(shapes)); });
    return {kernels::array_of(pointer_type, length), std::move(pointers)};
}

}  // namespace cgc::elaborate
