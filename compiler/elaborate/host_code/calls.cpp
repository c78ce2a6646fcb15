// Calls of the program's functions, of LLVM's intrinsics and of <cmath>.
#include <fmt/format.h>
#include <llvm/ADT/FloatingPointMode.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>

#include <cmath>
#include <cstring>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/operators.hpp"

namespace cgc::elaborate::host {
namespace {

constexpr int deepest_call = 256;

/// What to do instead of a call that has no body.
std::string_view advice_for(const kernels::Symbol& symbol) {
    constexpr std::pair<std::string_view, std::string_view> by_prefix[] = {
        {"cudaGraph", "cgc makes the graph itself, so call the code that launches the kernels"},
        {"cudaStreamBeginCapture", "cgc makes the graph itself, so call the code that launches the kernels"},
        {"cudaLaunchHostFunc", "declare the function as 'extern host', and call it from the graph"},
        {"cudaStreamAddCallback", "declare the function as 'extern host', and call it from the graph"},
        {"cublas", "declare an 'extern graph' that makes the call"},
        {"cusparse", "declare an 'extern graph' that makes the call"},
        {"cufft", "use the externs of \"cgc/fft.cg\""},
        {"nccl", "use the externs of \"cgc/nccl.cg\""}};
    for (const auto& [prefix, advice] : by_prefix) {
        if (symbol.name.starts_with(prefix)) return advice;
    }
    return symbol.declaration.file != 0
               ? "import the file that defines it, or call it outside the graph"
               : "do this outside the graph and pass the result as a parameter, or in an 'extern host' function";
}

}  // namespace

void Evaluator::warn(SourceRange range, std::string message) {
    warnings.push_back({range, std::move(message), {}, true});
}

void Evaluator::run(kernels::HostUnit& unit, const llvm::Function& entry, const std::vector<Expr>& arguments,
                    Site site) {
    start_program(unit);
    end_of_call_.reset();
    Arguments values;
    for (const Expr argument : arguments) values.push_back({{0, argument}});
    const Memory before = memory;
    bool returns = false;
    try {
        returns = call(unit, entry, std::move(values), site).has_value();
    } catch (const Fault& fault) {
        stop_ = fault.diagnostics.front();
    }
    if (!returns) {
        memory = before;
        end_of_call_.reset();
        refuse(builder_.always);
    }
    report_checks();
}

bool Evaluator::have_temporaries_mattered(std::span<const Expr> result) {
    const std::optional<EndOfCall> end = std::exchange(end_of_call_, std::nullopt);
    if (!end) return false;
    bool matters = builder_.node_count() != end->nodes || std::ranges::any_of(result, [&](Expr value) {
                       return space_.points_into(end->memory, value) && !space_.points_into(memory, value);
                   });
    space_.for_each_difference(end->memory, memory, [&](ObjectId, Span, Expr, Expr) { matters = true; });
    return matters;
}

std::optional<Bytes> Evaluator::call(kernels::HostUnit& unit, const llvm::Function& function, Arguments arguments,
                                     Site site) {
    const Structure& structure = structures_.try_emplace(&function, function).first->second;
    const SourceRange declaration = unit.symbol(function).declaration;
    if (structure.is_irreducible())
        reject(declaration.file != 0 ? declaration : where(),
               "a graph can't follow a 'goto' into a loop, as this function has");
    Frame frame{.unit = unit,
                .structure = structure,
                .layout = function.getDataLayout(),
                .path = plans_.calls.try_emplace(site, plans_.calls.size() + 1).first->second,
                .depth = frame_ ? frame_->depth + 1 : 0,
                .is_users = frame_ && unit.range_of(function.getEntryBlock().back()).file != 0,
                .caller = frame_};
    if (frame.depth > deepest_call)
        throw LimitReached{{where(),
                            "host calls are nested deeper than the limit of 256 levels; only recursion that ends "
                            "at compile time can be followed"}};
    const ScopedValue inside(frame_, &frame);
    const ScopedValue range(builder_.origin.range, where());
    const ScopedValue stack(next_on_stack_, next_on_stack_);
    const ObjectId first_local = next_on_stack_;

    if (structure.reads_variable_arguments())
        frame.more_arguments = stack_arguments(llvm::ArrayRef(arguments).drop_front(function.arg_size()));
    arguments.resize(function.arg_size());
    for (const llvm::Argument& parameter : function.args()) {
        Bytes& value = frame.registers[&parameter] = std::move(arguments[parameter.getArgNo()]);
        if (!parameter.hasByValAttr()) continue;
        const Expr size = exprs_.integer(parameter.getPassPointeeByValueCopySize(frame.layout));
        const Expr own = allocate(Object::Kind::stack, size, {&parameter, frame.path});
        copy(own, as_scalar(exprs_, value, ScalarType::u64), size, parameter.getParamAlign().valueOrOne().value());
        value = {{0, own}};
    }
    const Block start = &function.getEntryBlock();
    if (!structure.can_return(start)) return note_stop(start), std::nullopt;
    Exits exits = enter(start);
    if (exits.empty()) return std::nullopt;
    memory = std::move(exits.front().memory);
    Bytes result = take_edge_value(0);
    memory.erase(edge_object);
    memory.erase(memory.lower_bound(first_local), memory.lower_bound(first_heap_object));
    return result;
}

const kernels::Symbol& Evaluator::function_at(Expr address) {
    builder_.need(address, Known::compile_time, where(), "the function to call");
    const std::optional<HostAddress> place = space_.split(address);
    const Symbol* symbol = place && place->object < symbols_.size() ? symbols_[place->object] : nullptr;
    if (!symbol || (symbol->kind != Symbol::Kind::function && symbol->kind != Symbol::Kind::kernel))
        fault("this calls a pointer that is not to a function; was it set?");
    return *symbol;
}

std::optional<Bytes> Evaluator::call(const llvm::CallInst& instruction) {
    if (instruction.isInlineAsm()) reject_instruction(instruction);
    if (const llvm::Intrinsic::ID id = instruction.getIntrinsicID()) return intrinsic(instruction, id);
    const auto* direct = llvm::dyn_cast<llvm::Function>(instruction.getCalledOperand());
    if (!direct) return call_through(instruction, scalar(*instruction.getCalledOperand()));
    return call(instruction, frame_->unit.symbol(*direct));
}

Bytes Evaluator::call_through(const llvm::CallInst& instruction, Expr pointer) {
    frame_->instruction = &instruction;
    if (const std::optional<std::array<Expr, 3>> choice = space_.split_choice(pointer)) {
        const uint64_t size = instruction.getType()->isVoidTy()
                                  ? 0
                                  : frame_->layout.getTypeStoreSize(instruction.getType()).getFixedValue();
        return on_either_side(*choice, size, [&](Expr side) { return call_through(instruction, side); });
    }
    std::optional<Bytes> result = call(instruction, function_at(pointer));
    if (!result) throw Fault{{{stop_}}};
    return std::move(*result);
}

std::optional<Bytes> Evaluator::call(const llvm::CallInst& instruction, const Symbol& callee) {
    const bool is_users = callee.declaration.file != 0;
    if (!is_users) {
        if (std::optional<Bytes> result = primitive(callee.linker_name, instruction)) return result;
        if (const std::optional<Expr> result = math(callee.linker_name, instruction)) return Bytes{{0, *result}};
    }
    const Note note{where(), fmt::format("in this call of '{}'", is_users ? callee.name : "")};
    const bool is_noted = is_users && callee.kind != Symbol::Kind::kernel && (frame_->is_users || frame_->depth == 0);
    const kernels::Definition* definition = nullptr;
    try {
        definition = &callee.unit->define(callee);
        if (definition->value) {
            Arguments arguments;
            for (const llvm::Use& argument : instruction.args()) {
                const bool is_extra = argument.getOperandNo() >= instruction.getFunctionType()->getNumParams();
                if (is_extra && is_users &&
                    (instruction.isByValArgument(argument.getOperandNo()) ||
                     argument->getType()->getPrimitiveSizeInBits() > 64))
                    reject(where(), "a graph can pass only numbers and pointers in place of '...'");
                arguments.push_back(value_of(*argument));
            }
            std::optional<Bytes> result =
                call(*callee.unit, llvm::cast<llvm::Function>(*definition->value), std::move(arguments), site());
            if (!result && is_noted && stop_.notes.size() < most_notes) stop_.notes.push_back(note);
            return result;
        }
    } catch (Rejection& rejection) {
        for (Diagnostic& diagnostic : rejection.diagnostics) {
            if (diagnostic.range.file == 0) diagnostic.range = note.range;
            if (is_noted && diagnostic.notes.size() < most_notes) diagnostic.notes.push_back(note);
        }
        throw;
    }
    reject(where(), fmt::format("a graph can't call '{:.100}', which has no body that it can see; {}", callee.name,
                                advice_for(callee)));
}

std::optional<Expr> Evaluator::math(std::string_view name, const llvm::CallInst& instruction) {
    if (instruction.getType()->isFloatTy() && !instruction.getIntrinsicID() && name.ends_with('f'))
        name.remove_suffix(1);
    const std::optional<uint32_t> index =
        instruction.arg_size() > 0 && (instruction.getArgOperand(0)->getType()->isFloatTy() ||
                                       instruction.getArgOperand(0)->getType()->isDoubleTy())
            ? find_math(name)
            : std::nullopt;
    if (!index) return std::nullopt;
    std::vector<Expr> operands;
    for (const llvm::Use& argument : instruction.args()) operands.push_back(scalar(*argument));
    return stable(exprs_.math(*index, operands));
}

Bytes Evaluator::intrinsic(const llvm::CallInst& instruction, llvm::Intrinsic::ID id) {
    namespace ids = llvm::Intrinsic;
    const auto operand = [&](unsigned index) { return scalar(*instruction.getArgOperand(index)); };
    const auto one = [&](Expr value) { return Bytes{{0, stable(value)}}; };
    if (instruction.arg_size() > 0 && instruction.getArgOperand(0)->getType()->isX86_FP80Ty()) return fold(instruction);
    switch (id) {
        case ids::memcpy:  // A struct may be assigned to itself.
        case ids::memmove:
            move(
                operand(0), operand(1), operand(2),
                std::min(instruction.getParamAlign(0).valueOrOne(), instruction.getParamAlign(1).valueOrOne()).value());
            return {};
        case ids::memset: fill(operand(0), operand(1), operand(2)); return {};
        case ids::vastart:
            if (instruction.getModule()->getTargetTriple().getArch() != llvm::Triple::x86_64)
                reject_instruction(instruction);
            return start_arguments(operand(0)), Bytes();
        case ids::vacopy: return copy(operand(0), operand(1), exprs_.integer(24), 8), Bytes();
        case ids::frexp:
        case ids::ldexp:
        case ids::modf: return modelled(instruction, id);
        case ids::vaend:
        case ids::assume:
        case ids::invariant_start:
        case ids::is_constant:
        case ids::lifetime_end:
        case ids::lifetime_start:
        case ids::prefetch:
        case ids::stackrestore:
        case ids::stacksave: return {};
        case ids::expect:
        case ids::threadlocal_address: return one(operand(0));
        case ids::minnum: return one(*math("fmin", instruction));
        case ids::maxnum: return one(*math("fmax", instruction));
        case ids::ctlz:
        case ids::cttz:
        case ids::ctpop: return one(count_bits(with_sign(operand(0), false), id));
        case ids::lrint:
        case ids::llrint: return one(exprs_.convert(*math("rint", instruction), ScalarType::i64));
        case ids::lround:
        case ids::llround: return one(exprs_.convert(*math("round", instruction), ScalarType::i64));
        case ids::abs: {
            const Expr value = with_sign(operand(0), true);
            return one(exprs_.binary(Op::max, value, exprs_.unary(Op::negate, value)));
        }
        case ids::umul_with_overflow: {
            const Expr a = with_sign(operand(0), false), b = with_sign(operand(1), false);
            const Expr product = stable(exprs_.binary(Op::multiply, a, b)), nought = exprs_.integer(0, exprs_.type(a));
            const Expr most = exprs_.binary(Op::divide, exprs_.unary(Op::bit_not, nought), b);
            const Expr wraps =
                exprs_.logical_and(exprs_.binary(Op::not_equal, b, nought), exprs_.binary(Op::less, most, a));
            return {{0, product}, {static_cast<uint64_t>(size_of(exprs_.type(a))), stable(wraps)}};
        }
        case ids::is_fpclass: {
            const Expr value = operand(0), size = exprs_.math(*find_math("fabs"), {value});
            const Expr infinity = exprs_.constant(format::Scalar::from_double(exprs_.type(value), HUGE_VAL));
            const int64_t classes = *exprs_.as_integer(operand(1));
            if (classes == llvm::fcNan) return one(exprs_.binary(Op::not_equal, value, value));
            if (classes == llvm::fcInf) return one(exprs_.binary(Op::equal, size, infinity));
            if (classes == llvm::fcFinite) return one(exprs_.binary(Op::less, size, infinity));
            return fold(instruction);
        }
        default: {
            const std::string_view name = ids::getBaseName(id).drop_front(std::size("llvm"));
            const std::optional<Expr> result = math(name, instruction);
            return result ? one(*result) : fold(instruction);
        }
    }
}

/// Runs the model of the C function, which gives its second result through a pointer.
Bytes Evaluator::modelled(const llvm::CallInst& instruction, llvm::Intrinsic::ID id) {
    const ScalarType type = scalar_type(*instruction.getArgOperand(0)->getType());
    const std::string name = llvm::Intrinsic::getBaseName(id).drop_front(std::size("llvm")).str();
    const llvm::Function& model = frame_->unit.model(type == ScalarType::f32 ? name + "f" : name);
    Arguments arguments;
    for (const llvm::Use& argument : instruction.args()) arguments.push_back(value_of(*argument));
    if (id == llvm::Intrinsic::ldexp) return *call(frame_->unit, model, std::move(arguments), site());
    const Expr second = allocate(Object::Kind::heap, exprs_.integer(size_of(type)), site());
    arguments.push_back({{0, second}});
    Bytes results = *call(frame_->unit, model, std::move(arguments), site());
    append(results, load(second, id == llvm::Intrinsic::frexp ? sizeof(int) : size_of(type), type), size_of(type));
    release(second);
    return results;
}

/// As sums of comparisons, whose bounds show.
Expr Evaluator::count_bits(Expr value, llvm::Intrinsic::ID id) {
    const ScalarType type = exprs_.type(value);
    Expr count = exprs_.integer(0, type);
    for (int bit = 0; bit < 8 * size_of(type); ++bit) {
        const uint64_t one = uint64_t{1} << bit;
        const Expr mask =
            exprs_.integer(static_cast<int64_t>(id == llvm::Intrinsic::cttz ? one | (one - 1) : one), type);
        const Expr is_set = exprs_.convert(exprs_.binary(Op::bit_and, value, mask), ScalarType::boolean);
        const Expr counts = id == llvm::Intrinsic::ctlz   ? exprs_.binary(Op::less, value, mask)
                            : id == llvm::Intrinsic::cttz ? exprs_.logical_not(is_set)
                                                          : is_set;
        count = stable(exprs_.binary(Op::add, count, exprs_.convert(counts, type)));
    }
    return count;
}

/// LLVM knows the rest, for constants.
Bytes Evaluator::fold(const llvm::Instruction& instruction) {
    const auto* called = llvm::dyn_cast<llvm::CallInst>(&instruction);
    llvm::LLVMContext& context = instruction.getContext();
    std::vector<llvm::Constant*> operands;
    for (const llvm::Use& operand : called ? called->args() : instruction.operands()) {
        llvm::Type* type = operand->getType();
        if (!type->isIntegerTy() && !type->isFloatingPointTy()) reject_instruction(instruction);
        std::array<uint64_t, 2> words{};
        for (const auto& [index, word] : llvm::enumerate(words)) {
            const Expr part = as_scalar(exprs_, slice(exprs_, value_of(*operand), 8 * index, 8), ScalarType::u64);
            builder_.need(part, Known::compile_time, where(),
                          called ? "an argument of this function" : "a 'long double', or an integer of this size,");
            word = exprs_.as_constant(part)->bits;
        }
        const llvm::APInt bits(type->getPrimitiveSizeInBits(), words);
        operands.push_back(type->isIntegerTy()
                               ? llvm::cast<llvm::Constant>(llvm::ConstantInt::get(context, bits))
                               : llvm::ConstantFP::get(context, llvm::APFloat(type->getFltSemantics(), bits)));
    }
    if (called && called->getIntrinsicID() == llvm::Intrinsic::log && called->getType()->isX86_FP80Ty()) {
        // <random> takes this, and LLVM doesn't fold it.
        long double number = 0;
        std::memcpy(&number, llvm::cast<llvm::ConstantFP>(operands[0])->getValue().bitcastToAPInt().getRawData(),
                    sizeof number);
        return constant(*llvm::ConstantFP::get(called->getType(), fmt::format("{:a}", std::log(number))), frame_->unit,
                        frame_->layout);
    }
    if (called) operands.push_back(called->getCalledFunction());
    const llvm::Constant* result = ConstantFoldInstOperands(&instruction, operands, frame_->layout);
    if (!result) reject_instruction(instruction);
    return constant(*result, frame_->unit, frame_->layout);
}

Expr Evaluator::stack_arguments(llvm::ArrayRef<Bytes> arguments) {
    const Expr area = allocate(Object::Kind::stack, exprs_.integer(8 * arguments.size()), {nullptr, frame_->path});
    for (const auto& [index, bytes] : llvm::enumerate(arguments))
        store(exprs_.offset(area, exprs_.integer(8 * index)), 8, bytes, 8);
    return area;
}

/// The `va_list` of the x86-64 ABI, with every register used up.
void Evaluator::start_arguments(Expr list) {
    const Bytes fields{{0, exprs_.integer(48, ScalarType::u32)},
                       {4, exprs_.integer(176, ScalarType::u32)},
                       {8, frame_->more_arguments}};
    store(list, 24, fields, 8);
}

}  // namespace cgc::elaborate::host
