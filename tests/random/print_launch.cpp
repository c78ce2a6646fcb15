#include "tests/random/print_launch.hpp"

namespace cgc::test::random {
namespace {

using Place = CodePrinter::Place;

constexpr const char* sort_step_body =
    R"(    int pair = blockIdx.x * blockDim.x + threadIdx.x, i = 2 * pair - (pair & (distance - 1));
    if (i + distance >= n) return;
    unsigned a = keys[i], b = keys[i + distance];
    if (a > b) { keys[i] = b; keys[i + distance] = a; }
)";

/// `loop` runs the statement after it once for each i. In `shape`, {0} is the count, {1} the block's threads, {2} an
/// eighth of them, {3} the kernel's `grid`, and {4} the bands. In `loop`, {0} is a pointer to at least n elements,
/// and {1} the bands.
struct IdiomText {
    const char* loop;
    const char* shape;
};

IdiomText text_of(Idiom idiom) {
    constexpr const char* line = "ceil_div({0}, {1}) + {3}, {1}";
    constexpr const char* halved = "ceil_div({0}, 2 * {1}) + {3}, {1}";
    constexpr const char* tiles = "dim3(ceil_div(w, {2}) + {3}, ceil_div(h, 8)), dim3({2}, 8)";
    switch (idiom) {
        case Idiom::guard: return {"int i = blockIdx.x * blockDim.x + threadIdx.x;\n    if (i < n)", line};
        case Idiom::early_return:
            return {"unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n    if (i >= n) return;\n   ", line};
        case Idiom::wide_index:
            return {"size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;\n    if (i < n)", line};
        case Idiom::helper_index: return {"int i = global_index();\n    if (i < n)", line};
        case Idiom::grid_stride:
            return {"for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)",
                    "{3}, {1}"};
        case Idiom::two_adjacent:
            return {
                "int t = blockIdx.x * blockDim.x + threadIdx.x;\n    for (int i = 2 * t; i < 2 * t + 2 && i < n; i++)",
                halved};
        case Idiom::two_apart:
            return {"for (int k = 0; k < 2; k++) if (int i = (2 * blockIdx.x + k) * blockDim.x + threadIdx.x; i < n)",
                    halved};
        case Idiom::reversed_blocks:
            return {"int i = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;\n    if (i < n)", line};
        case Idiom::tile:
            return {
                "int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + "
                "x;\n"
                "    if (x < w && y < h)",
                tiles};
        case Idiom::tile_return:
            return {
                "int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = x + w * "
                "y;\n"
                "    if (x >= w || y >= h) return;\n   ",
                tiles};
        case Idiom::tile_turned:
            return {
                "int y = blockIdx.x * blockDim.x + threadIdx.x, x = blockIdx.z * blockDim.y + threadIdx.y, i = y * w + "
                "x;\n"
                "    if (x < w && y < h)",
                "dim3(ceil_div(h, {2}) + {3}, 1, ceil_div(w, 8)), dim3({2}, 8)"};
        case Idiom::tile_stride:
            return {
                "for (int y = blockIdx.y * blockDim.y + threadIdx.y; y < h; y += gridDim.y * blockDim.y)\n"
                "    for (int x = blockIdx.x * blockDim.x + threadIdx.x, i; i = y * w + x, x < w; x += gridDim.x * "
                "blockDim.x)",
                "dim3({3} + 1, 2), dim3({2}, 8)"};
        case Idiom::row_loop:
            return {
                "int y = blockIdx.x * blockDim.x + threadIdx.x;\n    if (y < h) for (int i = y * w; i < y * w + w; "
                "i++)",
                "ceil_div(h, {1}) + {3}, {1}"};
        case Idiom::column_loop:
            return {
                "int x = blockIdx.x * blockDim.x + threadIdx.x;\n    if (x < w) for (int y = 0, i = x; y < h; y++, i "
                "+= w)",
                "ceil_div(w, {1}) + {3}, {1}"};
        case Idiom::row_walk:
            return {
                "int y = blockIdx.x * blockDim.x + threadIdx.x;\n"
                "    if (y < h) for (auto *cursor = {0} + y * w, *end = cursor + w; cursor != end; ++cursor)\n"
                "    if (int i = cursor - {0}; i < n)",
                "ceil_div(h, {1}) + {3}, {1}"};
        case Idiom::box:
            return {
                "int column = blockIdx.x * blockDim.x + threadIdx.x, band = blockIdx.y * blockDim.y + threadIdx.y;\n"
                "    int y = blockIdx.z * blockDim.z + threadIdx.z, x = band * (w / {1}) + column, i = y * w + x;\n"
                "    if (column < w / {1} && band < {1} && y < h)",
                "dim3(ceil_div(w / {4}, {2}) + {3}, ceil_div({4}, 4), ceil_div(h, 2)), dim3({2}, 4, 2)"};
        default:
            return {"for (int x = threadIdx.x, y = blockIdx.x, i; i = y * w + x, x < w; x += blockDim.x)", "h, {1}"};
    }
}

/// Replaces the idiom's guard.
std::string exchange(const Kernel& kernel, CodePrinter& code) {
    std::string lines = "int i = blockIdx.x * blockDim.x + threadIdx.x;\n";
    if (kernel.exchange == Exchange::shared_after_return) lines += "    if (i >= n) return;\n";
    code.line("mine = {};", code.text_as(Type::u32, kernel.staged));
    lines += fmt::format("    unsigned mine = 0;\n    if (i < n) {{\n{}    }}\n    ", code.take_lines("        "));
    if (kernel.exchange == Exchange::shuffle)
        return lines +
               fmt::format("unsigned peer = __shfl_xor_sync(0xffffffff, mine, {});\n    if (i < n)", kernel.distance);
    lines += kernel.exchange == Exchange::dynamic_shared ? "extern __shared__ unsigned staged[];"
                                                         : fmt::format("__shared__ unsigned staged[{}];", kernel.block);
    return lines + fmt::format(
                       "\n    staged[threadIdx.x] = mine;\n    __syncthreads();\n"
                       "    unsigned peer = (i ^ {0}) < n ? staged[threadIdx.x ^ {0}] : 0u;\n    if (i < n)",
                       kernel.distance);
}

std::string body_of(const Kernel& kernel, CodePrinter& code, int bands) {
    const std::string loop = kernel.exchange != Exchange::none
                                 ? exchange(kernel, code)
                                 : fmt::format(fmt::runtime(text_of(kernel.idiom).loop),
                                               kernel.idiom == Idiom::row_walk ? code.pointer(0) : "", bands);
    code.add_stores();
    std::string body;
    for (const std::string& line : code.prologue) body += "    " + line + "\n";
    return fmt::format("{}    {} {{\n{}    }}\n", body, loop, code.take_lines("        "));
}

std::string parameter_type(const Source& source, const Operand& operand, const std::string& element) {
    switch (operand.passing) {
        case Passing::plain: return element + "*";
        case Passing::constant: return "const " + element + "*";
        case Passing::restricted: return element + "* __restrict__";
        case Passing::is_volatile: return "volatile " + element + "*";
        case Passing::in_struct: return source.accessor_type(operand.view, element);
        case Passing::nested: return "Bundle<" + element + ">";
        case Passing::untyped: return "void*";
        case Passing::integer: return "uintptr_t";
        case Passing::in_memory: break;
    }
    return "const uintptr_t*";
}

std::string argument_for(Source& source, CodePrinter& graph, const Operand& operand, const std::string& pointer) {
    const char* element = source.type_of(operand.view);
    switch (operand.passing) {
        case Passing::in_struct: return source.accessor(operand.view, element, pointer);
        case Passing::nested: return fmt::format("Bundle<{}>{{1, {{7, {}}}}}", element, pointer);
        case Passing::integer: return fmt::format("(uintptr_t)({})", pointer);
        case Passing::in_memory: {
            std::string cell = graph.local("cell");
            graph.line("{}", source.declare_cell("uintptr_t", cell));
            graph.line("{}", source.store(cell, 0, fmt::format("(uintptr_t)({})", pointer)));
            return cell;
        }
        default: return pointer;
    }
}

/// The same grid, block and shared memory, with a zero added that only the device knows.
std::string late_shape(Source& source, CodePrinter& graph, const Kernel& kernel, const std::string& shape) {
    const std::string cell = graph.local("cell"), whole = graph.local("grid");
    graph.line("{}", source.declare_cell("int", cell));
    graph.line("{}", source.store(cell, 0, "0"));
    // The block follows the last comma that is outside all brackets.
    const size_t comma = shape.rfind(", ", shape.ends_with(')') ? shape.rfind("dim3") : std::string::npos);
    graph.line("dim3 {} = {};", whole, shape.substr(0, comma));
    // Without a bound, a real GPU's worth of blocks would be slow on the CPU device.
    const std::string zero = source.program.gpu.empty() ? "(" + source.load(cell, 0) + " & 1)" : source.load(cell, 0);
    std::array<std::string, 3> grid;
    for (int axis = 0; axis < 3; ++axis)
        grid[axis] =
            fmt::format("{}.{}{}", whole, "xyz"[axis], (kernel.late_axes >> axis & 1) != 0 ? " + " + zero : "");
    const bool has_shared = kernel.exchange == Exchange::dynamic_shared;
    return fmt::format("dim3({}, {}, {}){}{}", grid[0], grid[1], grid[2], shape.substr(comma),
                       has_shared ? fmt::format(", {} + {}", 4 * kernel.block, zero) : "");
}

}  // namespace

std::string count_of(const Kernel& kernel) {
    return kernel.trim == 0 ? "n" : fmt::format("max(n - {}, 0)", kernel.trim);
}

std::string print_launch(Source& source, const Kernel& kernel, const std::string& indent) {
    CodePrinter code(source, kernel, Place::kernel);
    const std::string body = body_of(kernel, code, source.program.bands);
    const std::string first_type = source.type_of(kernel.operands[0].view);
    std::string parameters;
    for (const int id : code.operands_used) {
        const Operand& operand = kernel.operands[id];
        const std::string type = source.type_of(operand.view);
        parameters += fmt::format(
            "{} p{}, ", parameter_type(source, operand, kernel.is_template && type == first_type ? "T" : type), id);
    }
    for (size_t id = 0; id < kernel.arguments.size(); ++id)
        parameters += fmt::format("{} k{}, ", layout_of(kernel.arguments[id].type).name, id);
    std::string name =
        source.library.kernel(kernel.namespaces, kernel.is_template, parameters + "int n, int w, int h", body);
    if (kernel.is_template) name += "<" + first_type + ">";

    std::string shape = fmt::format(fmt::runtime(text_of(kernel.idiom).shape), count_of(kernel), kernel.block,
                                    kernel.block / 8, kernel.grid, source.program.bands);
    CodePrinter graph(source, kernel, Place::graph);
    if (kernel.late_axes != 0)
        shape = late_shape(source, graph, kernel, shape);
    else if (kernel.exchange == Exchange::dynamic_shared)
        shape += fmt::format(", {}", 4 * kernel.block);
    std::string lines;
    for (int launch = 0; launch < kernel.launches; ++launch) {
        std::string arguments;
        for (const int id : code.operands_used)
            arguments += argument_for(source, graph, kernel.operands[id], graph.pointer(id)) + ", ";
        for (const auto& [type, values] : kernel.arguments) arguments += graph.text_as(type, values[launch]) + ", ";
        graph.line("{}", source.launch(name, shape, arguments + count_of(kernel) + ", w, h"));
        lines += graph.take_lines(indent);
    }
    return lines;
}

std::string print_forall(Source& source, const Kernel& kernel, const std::string& indent) {
    CodePrinter code(source, kernel, Place::pointwise);
    std::string indices = "i < " + count_of(kernel);
    if (kernel.idiom == Idiom::forall_2d) indices = "y < h, x < w";
    if (kernel.idiom == Idiom::forall_3d) {
        indices = fmt::format("y < h, band < {0}, column < w / {0}", source.program.bands);
        code.line("int x = band * (w / {}) + column;", source.program.bands);
    }
    if (kernel.idiom != Idiom::forall) code.line("int i = y * w + x;");
    code.add_stores();
    return fmt::format("{0}forall ({1}) {{\n{2}{0}}}\n", indent, indices, code.take_lines(indent + "    "));
}

std::string print_sort_step(Source& source, const Kernel& kernel, const std::string& indent) {
    const std::string name = source.library.kernel(0, false, "unsigned* keys, int distance, int n", sort_step_body);
    const std::string arguments = fmt::format("{}, {}, n", source.pointer(kernel.operands[0].view), kernel.distance);
    return indent + source.launch(name, fmt::format("ceil_div(n, 2 * {0}), {0}", kernel.block), arguments) + "\n";
}

}  // namespace cgc::test::random
