// PTX instructions as IR for the host. Inline assembly and NVVM intrinsics are both expressed in them.
#pragma once

#include <optional>

#include "compiler/host/services.hpp"

namespace llvm {
class InlineAsm;
}

namespace cgc::host {

/// Thrown for what the CPU device can't run.
struct Unsupported {
    std::string what;
};

struct PtxType {
    enum Kind : uint8_t { bits, signed_integer, unsigned_integer, floating, bfloat };

    Kind kind = bits;
    unsigned width = 32;  ///< Of one lane.
    unsigned lanes = 1;

    bool is_float() const { return kind == floating || kind == bfloat; }
    bool is_signed() const { return kind == signed_integer; }
    PtxType lane() const { return {kind, width, 1}; }
};

using Values = llvm::SmallVector<llvm::Value*, 4>;

/// One instruction, such as `cvt.rn.f16.f32`, about to be emitted.
class PtxInstruction {
public:
    PtxInstruction(Builder& builder, llvm::StringRef opcode, Values inputs, size_t output_count);

    bool has(llvm::StringRef modifier) const { return llvm::is_contained(modifiers, modifier); }
    /// The position in `choices` of the first that is among the modifiers.
    std::optional<size_t> which(std::initializer_list<llvm::StringRef> choices) const;
    Rounding rounding() const;
    /// The opcode's types, in order.
    PtxType type(size_t index = 0) const;
    llvm::Value* raw_input(size_t index) const;
    /// An input as an integer that holds a value of `type`.
    llvm::Value* input(size_t index, PtxType type) const;
    llvm::Value* input(size_t index) const { return input(index, type()); }
    llvm::Value* word(size_t index) const { return input(index, PtxType{}); }
    llvm::Value* predicate(size_t index) const { return input(index, {PtxType::bits, 1}); }
    [[noreturn]] void refuse() const;

    Builder& builder;
    llvm::StringRef opcode;
    llvm::StringRef name;
    llvm::SmallVector<llvm::StringRef, 6> modifiers;
    llvm::SmallVector<PtxType, 2> types;
    Values inputs;
    size_t output_count;
};

/// The same bits as another type, cut or padded with zeros.
llvm::Value* reinterpret(Builder& builder, llvm::Value* value, llvm::Type* type);

/// Gives the instruction's results, and at least as many as it has outputs.
Values emit(const PtxInstruction& instruction);

// The families that `emit` chooses from. Each gives nothing for an instruction that isn't its own.
std::optional<Values> emit_float(const PtxInstruction& instruction);
std::optional<Values> emit_integer(const PtxInstruction& instruction);
std::optional<Values> emit_memory(const PtxInstruction& instruction);
std::optional<Values> emit_collective(const PtxInstruction& instruction);
std::optional<Values> emit_texture(const PtxInstruction& instruction);

/// Reads a register such as "tid.x" or "lanemask_lt". Null if there is none of that name.
llvm::Value* special_register(Builder& builder, llvm::StringRef name);

/// Emit what the assembly or the intrinsic does, in a function of the call's type, and give its outputs.
Values translate_assembly(Builder& builder, const llvm::InlineAsm& assembly, const Values& arguments);
Values translate_intrinsic(Builder& builder, const llvm::Function& intrinsic, const Values& arguments);

}  // namespace cgc::host
