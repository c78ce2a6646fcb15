#include "tests/random/stencils/kernel.hpp"

#include <fmt/ranges.h>

namespace cgc::test::random::stencils {
namespace {

constexpr std::array spelling_names = {"plain", "strides", "macro", "function", "accessor", "accessor argument"};

}  // namespace

Kernel::Kernel(Draft& draft, const std::string& stem) : draft_(draft), name_(draft.new_name(stem)) {
    Dice style = draft.style_dice(0);
    spelling_ = style.any_from(Spelling::plain, Spelling::accessor_argument);
    is_restricted_ = style.chance(30);
    draft.idioms.insert(fmt::format("spelling: {}", spelling_names[static_cast<int>(spelling_)]));
}

Kernel::Pointer& Kernel::pointer_to(const Field& field) {
    for (Pointer& pointer : pointers_) {
        if (pointer.field.pointer == field.pointer) return pointer;
    }
    return pointers_.emplace_back(Pointer{field, fmt::format("f{}", pointers_.size())});
}

std::string Kernel::cell(const Field& field, const Point& at, bool is_written) {
    const Grid& grid = draft_.grid;
    Pointer& pointer = pointer_to(field);
    pointer.is_written |= is_written;
    if (spelling_ >= Spelling::accessor)
        return fmt::format("{}({}{})", pointer.name, grid.list(at), field.planes == 1 ? "" : ", " + field.plane);
    std::string index = grid.index(at);
    if (spelling_ == Spelling::macro) index = fmt::format("INDEX({})", grid.list(at));
    if (spelling_ == Spelling::function) index = fmt::format("index_of({}, {})", grid.list(at), grid.each("n{}"));
    return fmt::format("{}[{}]", pointer.name, grid.in_plane(index, field.plane, std::to_string(field.planes)));
}

std::string Kernel::neighbour(const Field& field, const Point& offset) {
    const Grid& grid = draft_.grid;
    Point at = here();
    std::string index = "i";
    for (const int axis : grid.axes()) {
        if (offset[axis].empty()) continue;
        const std::string term = offset[axis][0] == '-' ? " - " + offset[axis].substr(1) : " + " + offset[axis];
        at[axis] += term;
        index += grid.stride(axis) == "1" ? term : fmt::format("{} * {}", term, grid.stride(axis));
    }
    if (spelling_ != Spelling::strides) return read(field, at);
    has_centre_ = true;
    return fmt::format("{}[{}]", pointer_to(field).name,
                       grid.in_plane(index, field.plane, std::to_string(field.planes)));
}

std::string Kernel::centre() const {
    return has_centre_ ? fmt::format("const int i = {};\n", draft_.grid.index(here())) : "";
}

std::string Kernel::parameter(const std::string& type, const std::string& name, const std::string& argument) {
    const std::string declaration = type + " " + name;
    if (std::ranges::count(parameters_, declaration) == 0) {
        parameters_.push_back(declaration);
        arguments_.push_back(argument);
    }
    return name;
}

std::string Kernel::finish(const std::string& shape, const std::string& body) {
    const Grid& grid = draft_.grid;
    std::string views;
    for (const auto& [field, name, is_written] : pointers_) {
        const std::string element = (is_written ? "" : "const ") + field.type.name;
        const std::string view = fmt::format("View<{}, {}>", element, field.planes);
        const std::string pointer = element + (is_restricted_ ? "* __restrict__" : "*");
        if (spelling_ == Spelling::accessor_argument) {
            const std::string alias = draft_.new_name("View");
            draft_.code += fmt::format("cuda {{ using {} = {}; }}\n", alias, view);
            parameter(alias, name, fmt::format("{}{{{}, {}}}", alias, field.pointer, grid.each("n{}")));
        } else if (spelling_ == Spelling::accessor) {
            parameter(pointer, name + "_data", field.pointer);
            views += fmt::format("const {0} {1}{{{1}_data, {2}}};\n", view, name, grid.each("n{}"));
        } else {
            parameter(pointer, name, field.pointer);
        }
    }
    for (int axis = 0; axis < grid.rank && grid.sizes == Grid::Sizes::parameters; ++axis)
        parameter("int", extent(axis), extent(axis));
    draft_.code +=
        fmt::format("\nkernel {}({}) {{\n{}}}\n", name_, fmt::join(parameters_, ", "), indented(views + body));
    return fmt::format("{}<<<{}>>>({});\n", name_, shape, fmt::join(arguments_, ", "));
}

}  // namespace cgc::test::random::stencils
