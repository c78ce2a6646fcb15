// Pointers, indices, and the ways from those to an element.
#include <fmt/ranges.h>

#include <algorithm>

#include "tests/random/code_printer.hpp"

namespace cgc::test::random {
namespace {

using Texts = std::vector<std::string>;

std::string plus(const std::string& extent, int more) {
    return more == 0 ? extent : fmt::format("{} + {}", extent, more);
}

std::string grouped(const std::string& text) { return text.find(' ') == std::string::npos ? text : "(" + text + ")"; }

std::string offset_of(const Texts& at, const Texts& extents) {
    std::string offset = at[0];
    for (size_t axis = 1; axis < at.size(); ++axis)
        offset = fmt::format("{} * {} + {}", grouped(offset), grouped(extents[axis]), grouped(at[axis]));
    return offset;
}

}  // namespace

std::string Source::pointer(const View& view) {
    std::string text = address(view.buffer);
    if (view.alternative >= 0)
        text = fmt::format("({} % 2u ? {} : {})", scalar(view.selector), address(view.alternative), text);
    if (view.picks_row()) text += fmt::format(" + (int)({} % {}u) * n", scalar(view.selector), buffer_of(view).rows);
    if (view.row != 0) text += fmt::format(" + {} * n", view.row);
    text = plus(text, view.shift);
    return view.as_bytes ? fmt::format("(uint8_t*)({})", text) : text;
}

Texts Source::extents(const Buffer& array) const {
    if (array.rows == 0) return array.is_scalar ? Texts{} : Texts{fmt::to_string(table_length)};
    if (array.rank == 1)
        return {plus(array.rows == 1 ? "h * w" : fmt::format("{} * h * w", array.rows), array.padding)};
    if (array.rank == 2) return {"h", plus("w", array.padding)};
    return {"h", fmt::to_string(program.bands + array.band_padding),
            plus(fmt::format("w / {}", program.bands), array.padding)};
}

std::string Source::accessor_type(const View& view, const std::string& element) const {
    constexpr const char* names[] = {"Span", "Plane", "Volume"};
    return fmt::format("{}<{}>", names[buffer_of(view).rank - 1], element);
}

std::string Source::accessor(const View& view, const std::string& element, const std::string& pointer) const {
    Texts sizes = extents(buffer_of(view));
    sizes.resize(3);
    constexpr const char* forms[] = {"{0}{{7, {1}}}", "{0}{{{1}, {2}}}", "{0}{{{1}, {{{2} * ({3}), {3}}}}}"};
    return fmt::format(fmt::runtime(forms[buffer_of(view).rank - 1]), accessor_type(view, element), pointer, sizes[1],
                       sizes[2]);
}

std::string CodePrinter::routed_pointer(const Operand& operand) {
    const View& view = operand.view;
    const char* type = source_.type_of(view);
    if (operand.route == Route::direct) return source_.pointer(view);
    if (operand.route == Route::variable)
        return declare(fmt::format("{}*", type).c_str(), "pointer", source_.pointer(view));

    const Buffer& buffer = source_.buffer_of(view);
    const int size = layout_of(buffer.type).size;
    const std::string start = source_.pointer(
        view.picks_row() ? View{view.buffer} : View{view.buffer, 0, 0, view.selector, view.alternative});
    std::string address = fmt::format("(uintptr_t){}", start);
    if (operand.route == Route::through_memory) {
        const std::string cell = local("cell");
        add_line(source_.declare_cell("uintptr_t", cell));
        add_line(operand.spelling % 2 == 0 ? fmt::format("publish<<<1, 1>>>({}, {});", cell, start)
                                           : source_.store(cell, 0, address));
        address = source_.load(cell, 0);
    }
    std::string offset = fmt::format("(size_t)({} * n + {}) * {}", view.row, view.shift, size);
    if (view.picks_row()) {
        const std::string row = fmt::format("{} % {}u", source_.scalar(view.selector), buffer.rows);
        offset = fmt::format("(size_t)({}) * n * {}", row, size);
        if (operand.spelling % 3 != 0) {
            line("size_t {} = 0;", offset = local("offset"));
            line("for (unsigned row = 0; row < {}; row++) {} += (size_t)n * {};", row, offset, size);
        }
    }
    return operand.spelling % 5 < 3 ? fmt::format("({}*)({} + {})", type, offset, address)
                                    : fmt::format("({}*)({} + {})", type, address, offset);
}

std::string CodePrinter::pointer(int id) {
    const Operand& operand = kernel_.operands[id];
    const Buffer& buffer = source_.buffer_of(operand.view);
    const char* type = source_.type_of(operand.view);
    if (buffer.role == Role::device_variable) return source_.name(operand.view.buffer);
    if (buffer.role == Role::static_local) {
        prologue.insert(source_.library.static_array(buffer, source_.program.length(buffer, source_.program.h)));
        return buffer.name;
    }
    if (place_ == Place::graph) return routed_pointer(operand);
    if (place_ == Place::pointwise) {
        const std::string text = source_.pointer(operand.view);
        if (buffer.rank > 1) return fmt::format("(&{}[0][0]{})", text, buffer.rank == 3 ? "[0]" : "");
        return operand.view == View{operand.view.buffer} ? text : "(" + text + ")";
    }
    operands_used.insert(id);
    switch (operand.passing) {
        case Passing::in_struct: return fmt::format("p{}.data", id);
        case Passing::nested: return fmt::format("p{}.inner.data", id);
        case Passing::untyped: return fmt::format("static_cast<{}*>(p{})", type, id);
        case Passing::integer: return fmt::format("reinterpret_cast<{}*>(p{})", type, id);
        case Passing::in_memory: return fmt::format("(({}*)*p{})", type, id);
        default: return fmt::format("p{}", id);
    }
}

std::string CodePrinter::comparison(const Expr& expr) {
    const bool is_ordered = expr.op == Expr::Op::lower_address;
    const bool have_one_type = source_.program.element_type(kernel_.operands[expr.id].view) ==
                               source_.program.element_type(kernel_.operands[expr.value].view);
    const int form = expr.spelling % 5;
    const char* cast = form == 1 ? "(uintptr_t)" : have_one_type ? "" : "(const char*)";
    const std::string a = cast + grouped(pointer(expr.id));
    const std::string b = cast + grouped(pointer(static_cast<int>(expr.value)));
    if (form == 2) return is_ordered ? fmt::format("{} - {} > 0", b, a) : fmt::format("!({} != {})", a, b);
    // Both have an element i.
    const char* step = form == 3 && have_one_type && place_ != Place::graph ? " + i" : "";
    return fmt::format("{0}{3} {1} {2}{3}", a, is_ordered ? "<" : "==", b, step);
}

std::string CodePrinter::qualifier(int id) const {
    if (kernel_.operands[id].passing == Passing::is_volatile) return "volatile ";
    const auto stores_there = [&](const Store& store) { return store.target.id == id; };
    return std::ranges::any_of(kernel_.stores, stores_there) ? "" : "const ";
}

std::string CodePrinter::index(const Expr& load) {
    const bool is_trimmed = place_ == Place::pointwise && kernel_.trim != 0;
    const std::string n = is_trimmed ? fmt::format("(n - {})", kernel_.trim) : "n";
    const auto inside = [&](const std::string& other) { return fmt::format("{0} < {1} ? {0} : i", other, n); };
    switch (load.index) {
        case Index::own:
        case Index::ahead: return "i";
        case Index::reversed: return n + " - 1 - i";
        case Index::rotated: return "(i + 1) % " + n;
        case Index::transposed: return "i % w * h + i / w";
        case Index::previous: return "i > 0 ? i - 1 : i";
        case Index::next: return inside("i + 1");
        case Index::half: return "i / 2";
        case Index::partner: return inside(fmt::format("(i ^ {})", kernel_.distance));
        case Index::above: return "i >= w ? i - w : i";
        case Index::below: return inside("i + w");
        case Index::left: return "i % w > 0 ? i - 1 : i";
        case Index::right: return "i % w + 1 < w && " + inside("i + 1");
        case Index::block_mirror:
            return inside(kernel_.idiom < Idiom::grid_stride
                              ? "blockIdx.x * blockDim.x + blockDim.x - 1 - threadIdx.x"
                              : fmt::format("i / {0} * {0} + {0} - 1 - i % {0}", kernel_.block));
        case Index::first: return "0";
        case Index::ahead_clamped: return fmt::format("min((int)i + d, {} - 1)", n);
        case Index::owner:
            switch (kernel_.idiom) {
                case Idiom::grid_stride:
                    return kernel_.grid * kernel_.block == 1 ? "0"
                                                             : fmt::format("i % {}", kernel_.grid * kernel_.block);
                case Idiom::two_adjacent: return "t";
                case Idiom::row_loop:
                case Idiom::row_walk: return "y";
                case Idiom::column_loop: return "x";
                default: return "i";
            }
        case Index::computed: break;
    }
    const bool table = source_.buffer_of(kernel_.view_of(load)).rows == 0;
    return fmt::format("{} % {}", text_as(Type::u32, load.children[0]), table ? fmt::to_string(table_length) : n);
}

/// From the kernel's own x and y. Empty if it has none, or they don't suit the index.
Texts CodePrinter::row_and_column(const Expr& load) {
    if (kernel_.idiom < Idiom::tile) return {};
    const bool clamps = kernel_.operands[load.id].spelling % 3 == 0;
    switch (load.index) {
        case Index::own:
        case Index::ahead: return {"y", "x"};
        case Index::above: return {clamps ? "max(y - 1, 0)" : "y > 0 ? y - 1 : y", "x"};
        case Index::below: return {clamps ? "min(y + 1, h - 1)" : "y + 1 < h ? y + 1 : y", "x"};
        case Index::left: return {"y", clamps ? "max(x - 1, 0)" : "x > 0 ? x - 1 : x"};
        case Index::right: return {"y", clamps ? "min(x + 1, w - 1)" : "x + 1 < w ? x + 1 : x"};
        default: return {};
    }
}

/// One for each of the array's extents, before any trip of a fold.
Texts CodePrinter::coordinates(const Expr& load) {
    const int rank = source_.buffer_of(kernel_.view_of(load)).rank;
    Texts at = row_and_column(load);
    if (rank == 1)
        return {at.empty() || kernel_.operands[load.id].spelling % 2 == 0 ? index(load) : offset_of(at, {"h", "w"})};
    if (at.empty()) {
        const std::string flat = grouped(index(load));
        at = {flat + " / w", flat + " % w"};
    }
    if (rank == 2) return at;
    if (kernel_.idiom >= Idiom::box && at[1] == "x") return {at[0], "band", "column"};
    const std::string columns = fmt::format("(w / {})", source_.program.bands);
    return {at[0], grouped(at[1]) + " / " + columns, grouped(at[1]) + " % " + columns};
}

std::string CodePrinter::subscript(const Expr& load, const Texts& at) {
    const Operand& operand = kernel_.operands[load.id];
    const Buffer& buffer = source_.buffer_of(operand.view);
    if (buffer.rank > 1 && place_ == Place::pointwise)
        return fmt::format("{}[{}]", source_.pointer(operand.view), fmt::join(at, "]["));
    if (buffer.rank == 2 && operand.spelling % 4 == 0) {
        return fmt::format("(({}{} (*)[{}]){})[{}]", qualifier(load.id), source_.type_of(operand.view),
                           source_.program.w + buffer.padding, pointer(load.id), fmt::join(at, "]["));
    }
    return fmt::format("{}[{}]", pointer(load.id), offset_of(at, source_.extents(buffer)));
}

std::string CodePrinter::through_accessor(const Expr& load, const Texts& at) {
    const Operand& operand = kernel_.operands[load.id];
    const std::string type = qualifier(load.id) + source_.type_of(operand.view), start = pointer(load.id);
    const bool is_passed = operand.passing == Passing::in_struct;
    if (at.size() == 1 && !is_passed && operand.spelling % 3 == 0)
        return fmt::format("(*(Cursor<{}>({}) + ({})))", type, start, at[0]);
    const std::string object = is_passed ? fmt::format("p{}", load.id)
                                         : declare("const auto", "array", source_.accessor(operand.view, type, start));
    if (at.size() == 2 && operand.spelling % 3 == 0) return fmt::format("{}({})", object, fmt::join(at, ", "));
    return fmt::format("{}[{}]", object, fmt::join(at, "]["));
}

std::string CodePrinter::element(const Expr& load) {
    const Operand& operand = kernel_.operands[load.id];
    const Texts extents = source_.extents(source_.buffer_of(operand.view));
    const std::string qualified = qualifier(load.id), type = qualified + source_.type_of(operand.view);
    Texts at = coordinates(load);
    if (load.index == Index::ahead && operand.access == Access::walk) {
        const std::string& walker = walkers_.emplace_back(local("walker"));
        blocks_.end()[-2].lines.push_back(fmt::format("auto* {} = &{};", walker, subscript(load, at)));
        return "(*" + walker + ")";
    }
    if (load.index == Index::ahead) at.back() += " + d";
    const std::string offset = offset_of(at, extents);
    switch (operand.access) {
        case Access::subscript:
        case Access::ldg: break;
        case Access::helper: return fmt::format("at({}, {})", pointer(load.id), offset);
        case Access::advanced: return fmt::format("({} + w)[(long)({}) - w]", pointer(load.id), offset);
        case Access::bytes:
            if (at.size() != 2)
                return fmt::format("(*({0}*)(({1}char*){2} + ({3}) * sizeof({0})))", type, qualified, pointer(load.id),
                                   offset);
            return fmt::format("(({0}*)(({1}char*){2} + ({3}) * (({4}) * sizeof({0}))))[{5}]", type, qualified,
                               pointer(load.id), at[0], extents[1], at[1]);
        case Access::reference: {
            // A computed index may depend on what a store changes, so that reference isn't kept for later ones.
            const char* stem = load.index == Index::computed ? "found" : "ref";
            return declare(operand.spelling % 5 == 0 ? "auto&&" : (type + "&").c_str(), stem, subscript(load, at));
        }
        case Access::walk: {
            const std::string walker = local("walker");
            line("auto* {0} = {1}; {0} += {2};", walker, pointer(load.id), offset);
            return "(*" + walker + ")";
        }
        case Access::accessor: return through_accessor(load, at);
        case Access::lambda: {
            const std::string lambda = fmt::format("[{}](long j) -> {}& {{ return {}[j]; }}",
                                                   operand.spelling % 2 == 0 ? '=' : '&', type, pointer(load.id));
            return fmt::format("{}({})", declare("auto", "get", lambda), offset);
        }
        case Access::overloaded: {
            const Library::Caller caller{kernel_.namespaces, place_ == Place::pointwise,
                                         source_.program.element_type(operand.view), qualified == "const "};
            return fmt::format("{}({}, (int)({}))", source_.library.overloads(caller, operand.spelling),
                               pointer(load.id), offset);
        }
        case Access::copied: return declare("const auto", "item", subscript(load, at));
    }
    return subscript(load, at);
}

std::string CodePrinter::field(const Expr& load) {
    return element(load) + layout_of(source_.program.element_type(kernel_.view_of(load))).fields[load.field].member;
}

}  // namespace cgc::test::random
