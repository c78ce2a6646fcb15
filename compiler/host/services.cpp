#include "compiler/host/services.hpp"

#include <llvm/ADT/APFloat.h>
#include <llvm/IR/Module.h>

#include <bit>
#include <cfenv>
#include <cmath>

namespace cgc::host {
namespace {

using llvm::Value;

constexpr llvm::StringLiteral machine_prefix = "cgc.machine.";
constexpr llvm::StringLiteral internal_mark = "cgc.internal";

template <class>
using Word = uint64_t;

template <class T>
T from_word(uint64_t word) {
    if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<T>(word);
    } else {
        return static_cast<T>(word);
    }
}

template <auto method>
struct Thunk;

template <class Result, class... Parameters, Result (cpu::Machine::*method)(Parameters...)>
struct Thunk<method> {
    static uint64_t call(cpu::Machine* machine, Word<Parameters>... words) {
        if constexpr (std::is_void_v<Result>) {
            (machine->*method)(from_word<Parameters>(words)...);
            return 0;
        } else {
            return static_cast<uint64_t>((machine->*method)(from_word<Parameters>(words)...));
        }
    }
};

template <auto method>
std::pair<std::string, void*> service(const char* name) {
    return {machine_prefix.str() + name, reinterpret_cast<void*>(&Thunk<method>::call)};
}

const llvm::fltSemantics& semantics(Number type) {
    switch (type) {
        case Number::e4m3: return llvm::APFloat::Float8E4M3FN();
        case Number::e5m2: return llvm::APFloat::Float8E5M2();
        case Number::f16: return llvm::APFloat::IEEEhalf();
        case Number::bf16: return llvm::APFloat::BFloat();
        case Number::f32: return llvm::APFloat::IEEEsingle();
        default: return llvm::APFloat::IEEEdouble();
    }
}

uint64_t convert(uint64_t bits, uint64_t from_type, uint64_t to_type, uint64_t rounding) {
    using Mode = llvm::RoundingMode;
    constexpr Mode modes[] = {Mode::NearestTiesToEven, Mode::TowardZero, Mode::TowardNegative, Mode::TowardPositive};
    const auto from = static_cast<Number>(from_type);
    const llvm::fltSemantics& to = semantics(static_cast<Number>(to_type));
    llvm::APFloat value(to);
    if (from == Number::s64 || from == Number::u64) {
        value.convertFromAPInt(llvm::APInt(64, bits), from == Number::s64, modes[rounding]);
    } else {
        value = llvm::APFloat(semantics(from), llvm::APInt(llvm::APFloat::getSizeInBits(semantics(from)), bits));
        bool inexact = false;
        value.convert(to, modes[rounding], &inexact);
    }
    return value.bitcastToAPInt().getZExtValue();
}

template <class Float, class Bits>
uint64_t rounded(uint64_t op, uint64_t rounding, uint64_t first, uint64_t second, uint64_t third) {
    constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    // Volatile, so that the arithmetic stays between the changes of mode.
    const volatile auto a = std::bit_cast<Float>(static_cast<Bits>(first));
    const volatile auto b = std::bit_cast<Float>(static_cast<Bits>(second));
    const volatile auto c = std::bit_cast<Float>(static_cast<Bits>(third));
    volatile Float result = 0;
    std::fesetround(modes[rounding]);
    switch (static_cast<RoundedOp>(op)) {
        case RoundedOp::add: result = a + b; break;
        case RoundedOp::multiply: result = a * b; break;
        case RoundedOp::divide: result = a / b; break;
        case RoundedOp::fma: result = std::fma(a, b, c); break;
        case RoundedOp::sqrt: result = std::sqrt(a); break;
    }
    std::fesetround(FE_TONEAREST);
    return std::bit_cast<Bits>(Float{result});
}

Value* to_word(Builder& builder, Value* value) {
    llvm::Type* type = value->getType();
    if (type->isPointerTy()) return builder.CreatePtrToInt(value, builder.getInt64Ty());
    value = builder.CreateBitCast(value, builder.getIntNTy(type->getPrimitiveSizeInBits()));
    return builder.CreateZExtOrTrunc(value, builder.getInt64Ty());
}

llvm::Module& module_of(Builder& builder) { return *builder.GetInsertBlock()->getModule(); }

Value* call_words(Builder& builder, const std::string& name, std::vector<Value*> arguments) {
    for (Value*& argument : arguments) argument = to_word(builder, argument);
    const std::vector<llvm::Type*> words(arguments.size(), builder.getInt64Ty());
    auto* type = llvm::FunctionType::get(builder.getInt64Ty(), words, false);
    return builder.CreateCall(module_of(builder).getOrInsertFunction(name, type), arguments);
}

/// A thread's registers never change, as far as it can tell: they are put back before it goes on.
Value* load_invariant(Builder& builder, llvm::Type* type, Value* base, size_t offset) {
    llvm::LoadInst* load = builder.CreateLoad(type, builder.CreatePtrAdd(base, builder.getInt64(offset)));
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(builder.getContext(), {}));
    mark_internal(load);
    return load;
}

template <class Enum>
Value* enumerator(Builder& builder, Enum value) {
    return builder.getInt64(static_cast<uint64_t>(value));
}

}  // namespace

Value* call_machine(Builder& builder, llvm::StringRef method, llvm::ArrayRef<Value*> arguments) {
    std::vector<Value*> all{module_of(builder).getOrInsertGlobal("cgc.machine", builder.getInt8Ty()),
                            builder.getInt64(0)};
    all.insert(all.end(), arguments.begin(), arguments.end());
    return call_words(builder, (machine_prefix + method).str(), std::move(all));
}

bool is_machine_call(const llvm::Instruction& instruction, llvm::StringRef method) {
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    llvm::StringRef name = call && call->getCalledFunction() ? call->getCalledFunction()->getName() : "";
    return name.consume_front(machine_prefix) && (method.empty() || name == method);
}

void call_fail(Builder& builder, const std::string& message) {
    call_machine(builder, "fail", {builder.CreateGlobalString(message), builder.getInt64(0)});
}

Value* register_address(Builder& builder, size_t offset) {
    auto* type = llvm::ArrayType::get(builder.getInt8Ty(), sizeof(cpu::Registers));
    return builder.CreatePtrAdd(module_of(builder).getOrInsertGlobal("cgc.registers", type), builder.getInt64(offset));
}

Value* thread_register(Builder& builder, llvm::Type* type, size_t offset) {
    return load_invariant(builder, type, register_address(builder, 0), offset);
}

Value* block_register(Builder& builder, llvm::Type* type, size_t offset) {
    Value* block = thread_register(builder, builder.getPtrTy(), offsetof(cpu::Registers, block));
    return load_invariant(builder, type, block, offset);
}

Value* shared_variable(Builder& builder, uint32_t slot) {
    Value* table = block_register(builder, builder.getPtrTy(), offsetof(cpu::BlockRegisters, shared_variables));
    return load_invariant(builder, builder.getPtrTy(), table, slot * sizeof(void*));
}

Value* widen_shared_address(Builder& builder, Value* address) {
    Value* base = to_word(builder, block_register(builder, builder.getPtrTy(), offsetof(cpu::BlockRegisters, shared)));
    Value* offset = builder.CreateTrunc(builder.CreateSub(to_word(builder, address), base), builder.getInt32Ty());
    Value* widened = builder.CreateAdd(base, builder.CreateSExt(offset, builder.getInt64Ty()));
    return builder.CreateIntToPtr(widened, builder.getPtrTy());
}

bool is_internal(const llvm::Instruction& instruction) { return instruction.hasMetadata(internal_mark); }

void mark_internal(llvm::Instruction* instruction) {
    instruction->setMetadata(internal_mark, llvm::MDNode::get(instruction->getContext(), {}));
}

Value* call_convert(Builder& builder, Value* value, Number from, Number to, Rounding rounding) {
    Value* bits =
        call_words(builder, "cgc.convert",
                   {value, enumerator(builder, from), enumerator(builder, to), enumerator(builder, rounding)});
    return builder.CreateTrunc(bits, builder.getIntNTy(llvm::APFloat::getSizeInBits(semantics(to))));
}

Value* call_rounded(Builder& builder, RoundedOp op, Rounding rounding, llvm::ArrayRef<Value*> operands) {
    llvm::Type* type = operands[0]->getType();
    std::vector<Value*> arguments{enumerator(builder, op), enumerator(builder, rounding)};
    arguments.insert(arguments.end(), operands.begin(), operands.end());
    arguments.resize(5, builder.getInt64(0));
    Value* bits = call_words(builder, type->isFloatTy() ? "cgc.rounded.f32" : "cgc.rounded.f64", arguments);
    return builder.CreateBitCast(builder.CreateTrunc(bits, builder.getIntNTy(type->getPrimitiveSizeInBits())), type);
}

std::vector<std::pair<std::string, void*>> service_addresses(cpu::Machine& machine) {
    using cpu::Machine;
    return {
        {"cgc.machine", &machine},
        {"cgc.registers", &machine.registers},
        {"cgc.convert", reinterpret_cast<void*>(&convert)},
        {"cgc.rounded.f32", reinterpret_cast<void*>(&rounded<float, uint32_t>)},
        {"cgc.rounded.f64", reinterpret_cast<void*>(&rounded<double, uint64_t>)},
        service<&Machine::barrier>("barrier"),
        service<&Machine::cluster_barrier>("cluster_barrier"),
        service<&Machine::warp>("warp"),
        service<&Machine::poll>("poll"),
        service<&Machine::space_of>("space_of"),
        service<&Machine::map_shared>("map_shared"),
        service<&Machine::clock>("clock"),
        service<&Machine::print>("print"),
        service<&Machine::allocate>("allocate"),
        service<&Machine::release>("release"),
        service<&Machine::sample>("sample"),
        service<&Machine::set_condition>("set_condition"),
        service<&Machine::fail>("fail"),
        service<&Machine::access>("access"),
        service<&Machine::local_access>("local_access"),
        service<&Machine::fence>("fence"),
        service<&Machine::assume>("assume"),
        service<&Machine::compare>("compare"),
        service<&Machine::expect>("expect"),
        service<&Machine::expect_aligned>("expect_aligned"),
        service<&Machine::expect_restricted>("expect_restricted"),
        service<&Machine::expect_spare>("expect_spare"),
    };
}

}  // namespace cgc::host
