// Calls of the kernels' copies.
#include <bit>

#include "compiler/emit/plans.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

/// The index along an axis of position `linear` in a box.
std::string unflattened(const std::string& linear, const std::array<std::string, 3>& extents, int axis) {
    if (extents[axis] == "1") return "0";
    std::string index = linear;
    for (int lower = 0; lower < axis; ++lower) index += extents[lower] == "1" ? "" : " / " + extents[lower];
    const bool is_last =
        std::all_of(extents.begin() + axis + 1, extents.end(), [](const std::string& extent) { return extent == "1"; });
    return is_last ? index : index + " % " + extents[axis];
}

}  // namespace

void write_launch(Code& code, const Launch& launch, const Host& host) {
    std::array<std::string, 3> threads, blocks, thread, block;
    for (int axis = 0; axis < 3; ++axis) {
        threads[axis] = std::to_string(launch.block[axis]);
        blocks[axis] =
            code.graph.exprs.as_integer(launch.grid[axis]) == 1 ? "1" : "(unsigned)" + code.value(launch.grid[axis]);
    }
    for (int axis = 0; axis < 3; ++axis) {
        const auto own = [&](const std::string& index, const std::string& extent) {
            return extent == "1" ? "0" : index;
        };
        thread[axis] = host.block.empty() ? own(fmt::format("threadIdx.{}", "xyz"[axis]), threads[axis])
                                          : unflattened("threadIdx.x", threads, axis);
        block[axis] =
            host.block.empty() ? own(code.block_index(axis), blocks[axis]) : unflattened(host.block, blocks, axis);
        if (threads[axis] != "1") code.line("__builtin_assume({} < {});", thread[axis], threads[axis]);
        if (blocks[axis] != "1") code.line("__builtin_assume({} < {});", block[axis], blocks[axis]);
    }
    const std::string arguments = write_arguments(code, launch);
    write_call(code, launch, {.thread = thread, .block = block, .grid = launch.grid}, arguments);
}

std::string block_extent(Code& code, const Launch& launch, int axis) {
    return launch.variation == Variation::block
               ? code.value(code.graph.exprs.integer(launch.block[axis], ScalarType::u32))
               : std::to_string(launch.block[axis]);
}

std::string write_arguments(Code& code, const Launch& launch,
                            const std::function<std::string(ArgumentField, Expr)>& spell) {
    const kernels::Kernel& kernel = *code.graph.kernels[launch.kernel].kernel;
    code.bodies.insert(launch.kernel);
    std::string list;
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
        const kernels::Type& type = *kernel.parameters[i].type;
        const auto& fields = launch.arguments[i].fields;
        const auto text_of = [&](const Argument::Field& field, bool is_pointer) {
            if (spell) return spell({i, field.offset}, field.value);
            return is_pointer ? code.pointer(field.value) : code.value(field.value);
        };
        if (type.kind == kernels::Type::Kind::pointer || type.kind == kernels::Type::Kind::scalar) {
            list += fmt::format(", ({}){}", type.spelling,
                                text_of(fields.front(), type.kind == kernels::Type::Kind::pointer));
            continue;
        }
        const auto is_known = [&](const Argument::Field& field) {
            return code.graph.exprs.known(field.value) != Known::device;
        };
        if (kernel.parameters[i].is_grid_constant && !spell && !fields.empty() &&
            std::ranges::all_of(fields, is_known)) {
            Hole record{.kind = Hole::Kind::record, .type = &type};
            for (const auto& [offset, value] : fields) {
                record.offsets.push_back(offset);
                record.values.push_back(value);
                code.loose_values.insert(value);
            }
            list += ", " + code.hole(std::move(record));
            continue;
        }
        code.line("alignas({}) char cgc_struct{}[{}] = {{}};", type.alignment, i, type.size);
        for (const Argument::Field& field : fields) {
            code.line("cgc_support::put(cgc_struct{} + {}, {});", i, field.offset,
                      text_of(field, code.graph.exprs.split(field.value).has_value()));
        }
        list += fmt::format(", *({}*)cgc_struct{}", type.spelling, i);
    }
    return list;
}

void write_call(Code& code, const Launch& launch, const Context& context, const std::string& arguments) {
    const auto extent = [&](Expr blocks) {
        return code.graph.exprs.as_integer(blocks) == 1 ? "1" : code.value(blocks);
    };
    const std::array extents{extent(context.grid[0]), extent(context.grid[1]), extent(context.grid[2])};
    const std::array threads{block_extent(code, launch, 0), block_extent(code, launch, 1),
                             block_extent(code, launch, 2)};
    code.line("::{}({{{}, uint3{{{}}}, uint3{{{}}}, dim3({}), dim3({}){}}}{});",
              code.graph.kernels[launch.kernel].kernel->body, context.sites, fmt::join(context.thread, ", "),
              fmt::join(context.block, ", "), fmt::join(threads, ", "), fmt::join(extents, ", "),
              context.route.empty() ? "" : ", " + context.route, arguments);
}

}  // namespace cgc::emit
