// How host code reaches the Machine that runs it, and the arithmetic that is too long to write as IR.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <string>
#include <utility>
#include <vector>

#include "runtime/cpu/host_code.hpp"

namespace cgc::host {

using Builder = llvm::IRBuilder<>;

/// Calls the method of cpu::Machine with that name. Every argument and the result are 64-bit words. The site is left
/// for `number_sites`.
llvm::Value* call_machine(Builder& builder, llvm::StringRef method, llvm::ArrayRef<llvm::Value*> arguments);
/// Of any method, if none is named.
bool is_machine_call(const llvm::Instruction& instruction, llvm::StringRef method = "");
void call_fail(Builder& builder, const std::string& message);

/// The address of the byte at `offset` in the machine's cpu::Registers.
llvm::Value* register_address(Builder& builder, size_t offset);
/// Loads from cpu::Registers, and from the current block's cpu::BlockRegisters.
llvm::Value* thread_register(Builder& builder, llvm::Type* type, size_t offset);
llvm::Value* block_register(Builder& builder, llvm::Type* type, size_t offset);
llvm::Value* shared_variable(Builder& builder, uint32_t slot);
/// The pointer for a shared address of which only the low 32 bits count.
llvm::Value* widen_shared_address(Builder& builder, llvm::Value* address);
/// Whether the instruction is one of the loads above, or another access that the user didn't write.
bool is_internal(const llvm::Instruction& instruction);
void mark_internal(llvm::Instruction* instruction);

enum class Rounding : uint8_t { nearest, zero, down, up };
enum class Number : uint8_t { e4m3, e5m2, f16, bf16, f32, f64, s64, u64 };
enum class RoundedOp : uint8_t { add, multiply, divide, fma, sqrt };

/// The bits of the floating-point number of type `to` that `value` rounds to.
llvm::Value* call_convert(Builder& builder, llvm::Value* value, Number from, Number to, Rounding rounding);
/// An operation on floats or doubles, in any rounding mode.
llvm::Value* call_rounded(Builder& builder, RoundedOp op, Rounding rounding, llvm::ArrayRef<llvm::Value*> operands);

/// What the declarations that these functions make stand for.
std::vector<std::pair<std::string, void*>> service_addresses(cpu::Machine& machine);

}  // namespace cgc::host
