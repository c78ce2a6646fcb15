// Launches of the user's kernels, and the limits that CUDA would report only as "invalid argument".
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

constexpr std::string_view axes = "xyz";
constexpr std::array<int64_t, 3> largest_grid{2'147'483'647, 65'535, 65'535};
constexpr std::array<int64_t, 3> largest_block{1024, 1024, 64};
constexpr uint64_t most_threads = 1024;
constexpr uint64_t most_parameter_bytes = 32'764;

/// C++'s own type for an array of rows, if its rows have constant extents.
TypeRef pointer_to_rows(const ir::ExprPool& exprs, const Value& array) {
    if (array.shape.row.empty()) return nullptr;
    TypeRef row = array.type->element;
    for (auto extent = array.shape.row.rbegin(); extent != array.shape.row.rend(); ++extent) {
        if (exprs.as_integer(*extent).value_or(0) <= 0) return nullptr;
        row = kernels::array_of(row, *exprs.as_integer(*extent));
    }
    return kernels::pointer_to(row, array.type->points_to_const);
}

}  // namespace

// From "Technical Specifications per Compute Capability" in CUDA's programming guide.
int64_t most_shared_bytes(uint32_t architecture) {
    constexpr int64_t kib = 1024;
    if (architecture < 80) return 64 * kib;
    if (architecture == 80 || architecture == 87) return 163 * kib;
    return architecture < 90 || architecture >= 120 ? 99 * kib : 227 * kib;
}

std::array<Expr, 3> Elaborator::dimensions(const Node& node, std::string_view what) {
    const Value value =
        node.kind == Kind::braces ? initialise(node, module().find_type("dim3"), Conversion::checked) : evaluate(node);
    const bool is_triple = value.type->spelling == "dim3" || value.type->spelling == "uint3";
    if (!is_triple && !is_arithmetic(*value.type))
        reject(range(node), fmt::format("{} must be a number or a dim3, not '{}'", what, value.type->spelling));
    std::array<Expr, 3> result;
    result.fill(exprs_.integer(1));
    for (size_t axis = 0; axis < value.leaves.size(); ++axis)
        result[axis] = exprs_.convert(value.leaves[axis], ScalarType::i64);
    return result;
}

std::array<Expr, 3> Elaborator::checked_grid(std::array<Expr, 3> grid, SourceRange where) {
    for (size_t axis = 0; axis < grid.size(); ++axis) {
        builder_.try_unrolling_for(grid[axis], {where, "a loop is unrolled because a grid depends on it"});
        grid[axis] = builder_.stabilise_count(grid[axis]);
        const Expr blocks = grid[axis], nought = exprs_.integer(0);
        const Expr is_valid =
            exprs_.logical_and(exprs_.binary(Op::less_equal, nought, blocks),
                               exprs_.binary(Op::less_equal, blocks, exprs_.integer(largest_grid[axis])));
        const bool is_checked_at_launch = builder_.require(is_valid, where, [&] {
            const std::optional<int64_t> count = exprs_.as_integer(blocks);
            return fmt::format("a grid must have 0 to {} blocks along {}{}", largest_grid[axis], axes[axis],
                               count ? fmt::format(", not {}", *count) : "");
        });
        // CUDA checks a node even in a branch that isn't taken.
        if (is_checked_at_launch) grid[axis] = exprs_.select(builder_.position.path, blocks, nought);
    }
    return grid;
}

void Elaborator::check_block(const ir::Launch& launch, const kernels::Kernel& kernel,
                             const Configuration& configuration) {
    const uint64_t threads = uint64_t{launch.block[0]} * launch.block[1] * launch.block[2];
    if (threads > most_threads)
        reject(configuration.block_range,
               fmt::format("a block may have at most {} threads, not {}", most_threads, threads));
    if (kernel.max_threads != 0 && threads > kernel.max_threads) {
        reject(
            configuration.block_range,
            fmt::format("'{}' allows at most {} threads in a block, not {}", kernel.name, kernel.max_threads, threads),
            {{kernel.declaration, "its __launch_bounds__ are declared here"}});
    }
    for (size_t axis = 0; kernel.cluster && axis < axes.size(); ++axis) {
        const Expr rest = exprs_.binary(Op::remainder, launch.grid[axis], exprs_.integer((*kernel.cluster)[axis]));
        builder_.require(exprs_.binary(Op::equal, rest, exprs_.integer(0)), configuration.grid_range, [&] {
            return fmt::format("the grid must be whole clusters of '{}', which have {} blocks along {}", kernel.name,
                               (*kernel.cluster)[axis], axes[axis]);
        });
    }
}

const kernels::Kernel& Elaborator::resolve(const Node& callee, const std::vector<Node>& written,
                                           const std::vector<Value>& values) {
    const std::string text = substitute(callee);
    std::string key = text;
    std::vector<kernels::Snippet> arguments;
    std::vector<std::pair<size_t, std::string>> as_rows;
    for (size_t i = 0; i < written.size(); ++i) {
        const bool is_itself = written[i].text == "0";
        arguments.push_back({is_itself        ? "0"
                             : values[i].type ? placeholder(*values[i].type)
                                              : "{}",
                             range(written[i])});
        key.append(";").append(arguments.back().text);
        if (const TypeRef rows = pointer_to_rows(exprs_, values[i]))
            key += as_rows.emplace_back(i, placeholder(*rows)).second;
    }
    const kernels::Kernel*& kernel = module().kernels[key];
    if (kernel) return *kernel;

    const std::string name = text.substr(0, text.find_first_of("< \t\r\n"));
    if (!module().unit->declares(name) && module().macro(name) == kernels::Unit::Macro::none) {
        if (module().callables.contains(name))
            reject(range(callee), fmt::format("'{}' is not a kernel; call it without '<<<...>>>'", name));
        reject_unknown(callee, name, "kernel");
    }
    try {
        return *(kernel = &module().unit->resolve({{text, range(callee)}}, arguments));
    } catch (const Rejection&) {
        // The kernel may take some arrays as `float x[][N]`. All of them is the likeliest.
        constexpr size_t most_attempts = 32;
        for (size_t flat = 0; flat < most_attempts && (flat + 1) >> std::min<size_t>(as_rows.size(), 32) == 0; ++flat) {
            std::vector<kernels::Snippet> other = arguments;
            for (size_t i = 0, bits = flat; i < as_rows.size(); ++i, bits /= 2) {
                if (bits % 2 == 0) other[as_rows[i].first].text = as_rows[i].second;
            }
            try {
                return *(kernel = &module().unit->resolve({{text, range(callee)}}, other));
            } catch (const Rejection&) {
                continue;
            }
        }
        throw;
    }
}

std::vector<ir::Argument> Elaborator::pack(std::vector<Value> values, const std::vector<SourceRange>& ranges) {
    std::vector<ir::Argument> arguments;
    ir::Assign loads;
    uint64_t bytes = 0;
    for (size_t i = 0; i < values.size(); ++i) {
        const Type& type = *values[i].type;
        bytes = ir::ceil_div(bytes, type.alignment) * type.alignment + type.size;
        if (bytes > most_parameter_bytes)
            reject(ranges[i], "the arguments take more than CUDA's limit of 32,764 bytes");
        ir::Argument& argument = arguments.emplace_back(ir::Argument{{}, ranges[i]});
        const std::vector<kernels::Leaf> leaves = kernels::leaves(type);
        for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
            const Expr value = builder_.stabilise(values[i].leaves[leaf], loads);
            argument.fields.push_back({leaves[leaf].offset, value});
            if (values[i].shape.read_only || variables().is_input(value))
                argument.inputs.push_back(leaves[leaf].offset);
        }
    }
    if (!loads.stores.empty()) builder_.emit(std::move(loads), "assign");
    return arguments;
}

std::optional<ir::Launch> Elaborator::configure(const Configuration& configuration) {
    ir::Launch launch;
    launch.grid = checked_grid(configuration.grid, configuration.grid_range);
    const bool is_empty = std::ranges::find(launch.grid, exprs_.integer(0)) != launch.grid.end();
    for (size_t axis = 0; axis < axes.size(); ++axis) {
        builder_.need(configuration.block[axis], Known::compile_time, configuration.block_range, "a block's shape");
        const int64_t threads = *exprs_.as_integer(configuration.block[axis]);
        if (!is_empty && (threads < 1 || threads > largest_block[axis])) {
            reject(configuration.block_range, fmt::format("a block must have 1 to {} threads along {}, not {}",
                                                          largest_block[axis], axes[axis], threads));
        }
        launch.block[axis] = threads;
    }
    if (const std::optional<Expr> wanted = configuration.shared_bytes) {
        const int64_t bytes = exprs_.as_integer(*wanted).value_or(0), most = most_shared_bytes(target_.architecture);
        if (bytes < 0 || bytes > most) {
            reject(configuration.shared_range,
                   fmt::format("on sm_{} a block may have 0 to {} bytes of shared memory, not {}", target_.architecture,
                               most, bytes));
        }
        builder_.reserve_shared_memory(launch, *wanted, most, configuration.shared_range);
    }
    return is_empty ? std::nullopt : std::optional(std::move(launch));
}

void Elaborator::emit_launch(ir::Launch launch, const kernels::Kernel& kernel, const Configuration& configuration,
                             std::vector<Value> arguments, const std::vector<SourceRange>& ranges, std::string name) {
    check_block(launch, kernel, configuration);
    launch.kernel = builder_.kernel_id(module().index, kernel);
    launch.arguments = pack(std::move(arguments), ranges);
    builder_.emit(std::move(launch), std::move(name));
}

void Elaborator::write_launch(const kernels::Kernel& kernel, const Configuration& configuration,
                              std::vector<Value> arguments, const std::string& name) {
    std::optional<ir::Launch> launch = configure(configuration);
    const std::vector<SourceRange> ranges(arguments.size(), builder_.origin.range);
    if (launch) emit_launch(std::move(*launch), kernel, configuration, std::move(arguments), ranges, name);
}

void Elaborator::launch(const Node& whole) {
    const syntax::Launch statement(whole);
    const std::vector<Node>& written = statement.arguments.children;
    const ScopedValue full(full_expression_, &whole);
    // As host code, it is the text up to any `after`.
    const auto launch_from_host = [&] {
        Node call = whole;
        call.text = whole.text.substr(0, statement.arguments.end() - whole.begin);
        std::erase_if(call.children, [](const Node& child) { return child.kind == Kind::after; });
        full_expression_ = &call;
        host_statement(call);
    };
    if (module().host_calls.contains(&whole) || runs_on_host(whole)) return launch_from_host();

    Configuration configuration{.grid = dimensions(statement.grid, "a grid"),
                                .block = dimensions(statement.block, "a block's shape"),
                                .grid_range = range(statement.grid),
                                .block_range = range(statement.block)};
    if (statement.shared_bytes) {
        configuration.shared_bytes = index(*statement.shared_bytes, "the size of shared memory");
        configuration.shared_range = range(*statement.shared_bytes);
    }
    // Program order is the meaning, on any stream.
    if (statement.stream) discard(*statement.stream);
    std::optional<ir::Launch> launch = configure(configuration);

    // Braces have no type until the kernel is known.
    std::vector<Value> values;
    std::vector<SourceRange> ranges;
    for (const Node& argument : written) {
        values.push_back(argument.kind == Kind::braces ? Value{} : evaluate(argument));
        ranges.push_back(range(argument));
    }
    const kernels::Kernel& kernel = resolve(statement.kernel, written, values);
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
        const kernels::KernelParameter& parameter = kernel.parameters[i];
        if (i < written.size()) {
            values[i] = values[i].type ? convert(builder_, values[i], parameter.type, ranges[i], Conversion::checked)
                                       : initialise(written[i], parameter.type, Conversion::checked);
            continue;
        }
        if (!parameter.default_value) {
            module().host_calls.insert(&whole);
            throw Retry{};
        }
        values.push_back(convert(builder_, from_constant(exprs_, *parameter.default_value), parameter.type,
                                 range(statement.arguments)));
        ranges.push_back(range(statement.arguments));
    }
    if (!launch) return;
    for (Value& value : values) value = for_device(std::move(value));
    emit_launch(std::move(*launch), kernel, configuration, std::move(values), ranges, kernel.name);
}

}  // namespace cgc::elaborate
