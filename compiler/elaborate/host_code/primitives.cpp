// The few functions that the models of CUDA's runtime and of the C library are written in: see
// kernels/host_code/models/.
#include <fmt/format.h>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/program.hpp"
#include "compiler/elaborate/textures.hpp"

namespace cgc::elaborate::host {

std::optional<Bytes> Evaluator::primitive(std::string_view name, const llvm::CallInst& instruction) {
    if (!name.starts_with("cgc_") && name != "printf" && name != "fprintf" && name != "sprintf" && name != "snprintf")
        return std::nullopt;
    std::vector<Expr> given;
    for (const llvm::Use& argument : instruction.args()) given.push_back(scalar(*argument));
    const auto text = [&](size_t index) { return read_text(given[index]); };
    const auto one = [](Expr value) { return Bytes{{0, value}}; };
    // A model's objects belong to the line that calls it.
    const Site caller{frame_->caller ? frame_->caller->instruction : nullptr, frame_->path};

    if (name == "cgc_allocate_host") return one(allocate(Object::Kind::heap, given[0], caller));
    if (name == "cgc_allocate_pinned") return one(allocate(Object::Kind::pinned, given[0], caller));
    if (name == "cgc_allocate_device") return one(allocate(Object::Kind::device_allocation, given[0], caller));
    if (name == "cgc_device_figure") return one(exprs_.integer(writer_.device_figure(text(0))));
    if (name == "cgc_unknown") return one(space_.unknown(text(0)));
    if (name == "cgc_make_texture") return one(texture(given));
    if (name == "cgc_reject_surface") reject_surface(where());
    if (name == "cgc_launch_bound")
        return one(exprs_.integer(kernel_for(function_at(given[0])).max_threads, ScalarType::i32));
    if (name == "cgc_on_device") return one(on_device(given[0]));
    if (name == "cgc_is_on_host") return one(exprs_.integer(is_on_host(given[0])));
    if (name == "cgc_when_known") return one(exprs_.integer(static_cast<int>(exprs_.known(given[0]))));
    if (name == "cgc_parse_double") return one(parse_number(given, ScalarType::f64));
    if (name == "cgc_parse_float") return one(parse_number(given, ScalarType::f32));
    if (name == "cgc_new_handle") return one(exprs_.integer(16 * ++handle_count_, ScalarType::u64));
    if (name == "cgc_format_list") return one(print_to_text(given[0], given[1], read_list(given[2], given[3])));
    if (name == "cgc_fitted") return one(fitted(given[0], given[1], given[2]));
    if (name == "cgc_pop") {
        const Expr value = configurations_.back();
        configurations_.pop_back();
        return one(value);
    }
    if (name == "sprintf") {
        const auto* first = llvm::dyn_cast<llvm::GetElementPtrInst>(instruction.getArgOperand(0));
        llvm::Type* array = first && first->getNumIndices() == 2 && first->hasAllZeroIndices()
                                ? first->getSourceElementType()
                                : nullptr;
        const bool is_text = array && array->isArrayTy() && array->getArrayElementType()->isIntegerTy(8);
        const int64_t room = is_text ? static_cast<int64_t>(array->getArrayNumElements()) : INT64_MAX;
        return one(print_to_text(given[0], exprs_.integer(INT64_MAX), {given.begin() + 1, given.end()}, room));
    }
    if (name == "snprintf") return one(print_to_text(given[0], given[1], {given.begin() + 2, given.end()}));
    if (name == "printf" || name == "fprintf") {
        if (name == "fprintf") check_stream(given.front());
        print({given.begin() + (name == "fprintf" ? 1 : 0), given.end()});
        return instruction.use_empty() ? Bytes()
                                       : one(exprs_.convert(space_.unknown("how much is printed"), ScalarType::i32));
    }
    if (name == "cgc_push") {
        configurations_.push_back(given[0]);
    } else if (name == "cgc_launch") {
        report_checks();
        launch(given);
    } else if (name == "cgc_end_of_call") {
        report_checks();
        end_of_call_ = {builder_.node_count(), memory};
    } else if (name == "cgc_pin") {
        for (const Expr constant : exprs_.find(given[0], Op::constant)) {
            if (const std::optional<HostAddress> address = space_.split(constant)) registered_.insert(address->object);
        }
    } else if (name == "cgc_free") {
        release(given[0]);
    } else if (name == "cgc_copy") {
        copy(given[0], given[1], given[2]);
    } else if (name == "cgc_move") {
        move(given[0], given[1], given[2], 0);
    } else if (name == "cgc_fill") {
        fill(given[0], given[1], given[2]);
    } else if (name == "cgc_copy_rows") {
        transfer_rows({given[0], given[1]}, Rows{given[2], given[3]}, {}, given[4], given[5]);
    } else if (name == "cgc_fill_rows") {
        transfer_rows({given[0], given[1]}, std::nullopt, given[2], given[3], given[4]);
    } else if (name == "cgc_print_list") {
        print(read_list(given[0], given[1]));
    } else if (name == "cgc_check_stream") {
        check_stream(given[0]);
    } else if (name == "cgc_demand") {
        space_.check_known(given[0]);
        builder_.need(given[0], Known::launch, where(), "what this call is given");
        builder_.require(given[0], where(), [&] { return text(1); });
    } else if (name == "cgc_call_library") {
        std::vector<Expr> arguments;
        for (size_t i = 2; i < given.size(); ++i) {
            space_.check_known(given[i]);
            const llvm::Type& type = *instruction.getArgOperand(i)->getType();
            arguments.push_back(type.isPointerTy()   ? on_device(given[i])
                                : type.isIntegerTy() ? with_sign(given[i], true)
                                                     : given[i]);
        }
        report_checks();
        writer_.write_call(text(0), text(1), arguments);
    } else {
        return std::nullopt;
    }
    return Bytes();
}

Expr Evaluator::fitted(Expr value, Expr least, Expr most) {
    const Expr number = with_sign(value, true);
    const Expr fits =
        exprs_.logical_and(exprs_.binary(Op::less_equal, least, number), exprs_.binary(Op::less_equal, number, most));
    if (!space_.is_unknown(value))
        builder_.require(fits, where(), [] { return "an argument here doesn't fit in its parameter's type"; });
    return value;
}

/// As `strtod` or `strtof`.
Expr Evaluator::parse_number(const std::vector<Expr>& arguments, ScalarType type) {
    const std::string text = read_text(arguments[0]);
    char* end = nullptr;
    const Expr number = exprs_.constant(format::Scalar::from_double(
        type, type == ScalarType::f32 ? std::strtof(text.c_str(), &end) : std::strtod(text.c_str(), &end)));
    if (exprs_.as_integer(arguments[1]) != 0)
        store(arguments[1], 8, {{0, exprs_.offset(arguments[0], exprs_.integer(end - text.c_str()))}}, 8);
    return number;
}

Expr Evaluator::texture(const std::vector<Expr>& arguments) {
    for (const Expr argument : arguments) space_.check_known(argument);
    std::array<int64_t, 8> modes{};
    for (const auto& [mode, argument] : llvm::zip(modes, llvm::drop_begin(arguments, 4))) {
        builder_.need(argument, Known::compile_time, where(), "a texture's format and modes");
        mode = *exprs_.as_integer(argument);
    }
    const auto [kind, bits, channels, address_x, address_y, filters, normalises_coordinates, normalises_values] = modes;
    // `cudaChannelFormatKind` is signed, unsigned or floating.
    const ScalarType integer = exprs_.type(with_sign(exprs_.integer(0, unsigned_word(bits / 8)), kind == 0));
    TextureDescription description{
        {.channel = kind != 2    ? integer
                    : bits == 16 ? ScalarType::f16
                                 : ScalarType::f32,
         .channels = static_cast<uint32_t>(channels),
         .address = {static_cast<format::AddressMode>(address_x & 3), static_cast<format::AddressMode>(address_y & 3)},
         .filters = filters != 0,
         .normalises_coordinates = normalises_coordinates != 0,
         .normalises_values = normalises_values != 0},
        arguments[1]};
    if (8 * size_of(description.sampling.channel) != bits)
        reject(where(), fmt::format("a texture's channel can't have {} bits", bits));
    if (exprs_.as_integer(arguments[3]) != 0) description.rows = {arguments[2], arguments[3]};
    return stable(make_texture(builder_, on_device(arguments[0]), description, where()));
}

Module& Evaluator::module_of(const Symbol& symbol) {
    if (writer_.module().host_unit.get() != symbol.unit)
        reject(where(),
               fmt::format("'{}' belongs to another .cg file than the graph that runs this code", symbol.name));
    return writer_.module();
}

const kernels::Kernel& Evaluator::kernel_for(const Symbol& symbol) {
    if (symbol.kind != Symbol::Kind::kernel) reject(where(), fmt::format("'{}' is not a kernel", symbol.name));
    Module& module = module_of(symbol);
    const kernels::Kernel*& kernel = module.kernels[fmt::to_string(fmt::ptr(&symbol))];
    if (kernel) return *kernel;
    if (symbol.declaration.file == 0) {
        reject(where(),
               fmt::format("this launches '{:.60}', a kernel of the toolkit, which a graph can't do; use the externs "
                           "of \"cgc/cub.cg\", a 'reduce', or an 'extern graph' of your own",
                           symbol.name));
    }
    const kernels::KernelSpelling spelling = symbol.unit->spell(symbol);
    if (!spelling.declarations.empty()) module.unit->add({{spelling.declarations, spelling.lambda}});
    std::vector<kernels::Snippet> arguments;
    arguments.reserve(spelling.parameter_types.size());
    for (const std::string& type : spelling.parameter_types) arguments.push_back({"*(" + type + "*)0", where()});
    const kernels::Kernel& found = module.unit->resolve({{spelling.callee, where()}}, arguments);
    const bool may_be_its_twin = found.name == spelling.callee && writer_.mentions_architecture();
    if (!llvm::is_contained(spelling.places, found.declaration) && !may_be_its_twin)
        reject(where(),
               fmt::format("at the end of the imports, a macro or an overload makes '{}' another kernel; rename one",
                           symbol.name),
               {{found.declaration, "that one is here"}});
    return *(kernel = &found);
}

void Evaluator::launch(const std::vector<Expr>& arguments) {
    for (const Expr argument : arguments) space_.check_known(argument);
    if (const std::optional<std::array<Expr, 3>> choice = space_.split_choice(arguments[0])) {
        std::vector<Expr> chosen = arguments;
        on_either_side(*choice, 0, [&](Expr kernel) { return chosen[0] = kernel, launch(chosen), Bytes(); });
        return;
    }
    builder_.need(arguments[0], Known::compile_time, where(), "the kernel to launch");
    const kernels::Kernel& kernel = kernel_for(function_at(arguments[0]));
    const auto count = [&](size_t index) {
        return exprs_.convert(with_sign(arguments[index], false), ScalarType::i64);
    };
    const Configuration configuration{
        {count(3), count(4), count(5)}, {count(6), count(7), count(8)}, count(2), where(), where(), where()};
    std::vector<Value> values;
    for (const kernels::KernelParameter& parameter : kernel.parameters) {
        const Expr entry = exprs_.offset(arguments[1], exprs_.integer(values.size() * sizeof(uint64_t)));
        values.push_back(for_kernel(load(load(entry, type_of(ScalarType::u64)).expr(), parameter.type)));
    }
    writer_.write_launch(kernel, configuration, std::move(values), kernel.name);
}

void Evaluator::launch_generated(const std::string& name, const std::string& code, std::vector<Expr> arguments,
                                 Expr blocks, int64_t threads) {
    Module& module = writer_.module();
    const kernels::Kernel*& kernel = module.kernels[code];
    if (!kernel) {
        const std::string function = fmt::format("cgc_{}_{}", name, module.kernels.size());
        module.unit->add(
            {{fmt::format("namespace cgc_generated {{ __global__ void {}{} }}\n", function, code), where()}});
        kernel = &module.unit->resolve({{"cgc_generated::" + function, where()}},
                                       {arguments.size(), kernels::Snippet{"{}"}});
    }
    std::vector<Value> values;
    for (const auto& [parameter, argument] : llvm::zip(kernel->parameters, arguments)) {
        space_.check_known(argument);
        values.push_back({parameter.type, {argument}});
    }
    const Expr unit = exprs_.integer(1);
    const Configuration configuration{
        {blocks, unit, unit}, {exprs_.integer(threads), unit, unit}, {}, where(), where(), where()};
    writer_.write_launch(*kernel, configuration, std::move(values), name);
}

}  // namespace cgc::elaborate::host
