// Moves, integer arithmetic and bit manipulation.
#include "compiler/host/ptx.hpp"

namespace cgc::host {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

Value* constant_like(Value* other, uint64_t value) { return llvm::ConstantInt::get(other->getType(), value); }
unsigned width_of(Value* value) { return value->getType()->getIntegerBitWidth(); }

Value* at_most(Builder& b, Value* value, uint64_t limit) {
    return b.CreateBinaryIntrinsic(intrinsic::umin, value, constant_like(value, limit));
}

Value* extreme(Builder& b, bool largest, bool is_signed, Value* x, Value* y) {
    constexpr intrinsic::ID ids[2][2] = {{intrinsic::umin, intrinsic::smin}, {intrinsic::umax, intrinsic::smax}};
    return b.CreateBinaryIntrinsic(ids[largest][is_signed], x, y);
}

/// `width` bits of `value`, from bit `position`, extended to 32.
Value* field(Builder& b, Value* value, unsigned position, unsigned width, bool is_signed) {
    return b.CreateIntCast(b.CreateTrunc(b.CreateLShr(value, position), b.getIntNTy(width)), b.getInt32Ty(), is_signed);
}

Value* join(Builder& b, Value* low, Value* high) {
    return b.CreateOr(b.CreateZExt(low, b.getInt64Ty()), b.CreateShl(b.CreateZExt(high, b.getInt64Ty()), 32));
}

Values move(const PtxInstruction& in) {
    Builder& b = in.builder;
    const unsigned parts = std::max(in.inputs.size(), in.output_count);
    if (parts <= 1) return {in.input(0)};
    if (in.type().width < 8 * parts) in.refuse();
    const PtxType part{PtxType::bits, in.type().width / parts};
    if (in.inputs.size() == 1) {
        Values results;
        for (unsigned i = 0; i < parts; ++i) {
            results.push_back(b.CreateTrunc(b.CreateLShr(in.input(0), i * part.width), b.getIntNTy(part.width)));
        }
        return results;
    }
    Value* whole = b.getIntN(in.type().width, 0);
    for (unsigned i = 0; i < parts; ++i) {
        whole = b.CreateOr(whole, b.CreateShl(b.CreateZExt(in.input(i, part), whole->getType()), i * part.width));
    }
    return {whole};
}

/// Adds or subtracts, reading and writing the carry flag where the opcode says so.
Value* add(const PtxInstruction& in, Value* x, Value* y) {
    Builder& b = in.builder;
    const auto op = in.name.starts_with("sub") ? llvm::Instruction::Sub : llvm::Instruction::Add;
    if (in.has("sat")) {
        return b.CreateBinaryIntrinsic(op == llvm::Instruction::Sub ? intrinsic::ssub_sat : intrinsic::sadd_sat, x, y);
    }
    llvm::Type* wide = b.getIntNTy(2 * width_of(x));
    Value* flag = register_address(b, offsetof(cpu::Registers, carry));
    Value* sum = b.CreateBinOp(op, b.CreateZExt(x, wide), b.CreateZExt(y, wide));
    if (in.name.ends_with("c")) {
        llvm::LoadInst* carry = b.CreateLoad(b.getInt32Ty(), flag);
        mark_internal(carry);
        sum = b.CreateBinOp(op, sum, b.CreateZExt(carry, wide));
    }
    if (in.has("cc")) mark_internal(b.CreateStore(field(b, sum, width_of(x), 1, false), flag));
    return b.CreateTrunc(sum, x->getType());
}

Value* multiply(const PtxInstruction& in) {
    Builder& b = in.builder;
    const PtxType type = in.type();
    const bool short_operands = in.name.ends_with("24");
    const auto operand = [&](size_t index) {
        Value* value = short_operands ? b.CreateTrunc(in.input(index), b.getIntNTy(24)) : in.input(index);
        return b.CreateIntCast(value, b.getIntNTy(2 * type.width), type.is_signed());
    };
    Value* product = b.CreateMul(operand(0), operand(1));
    if (in.has("hi")) product = b.CreateLShr(product, short_operands ? 16 : type.width);
    if (!in.has("wide")) product = b.CreateTrunc(product, b.getIntNTy(type.width));
    if (in.name.starts_with("mul")) return product;
    return add(in, product, in.input(2, {type.kind, width_of(product)}));
}

Value* shift(const PtxInstruction& in) {
    Builder& b = in.builder;
    const PtxType type = in.type();
    llvm::Type* wide = b.getIntNTy(2 * type.width);
    Value* value = b.CreateIntCast(in.input(0), wide, type.is_signed());
    Value* count = b.CreateZExtOrTrunc(at_most(b, in.word(1), type.width), wide);
    return b.CreateTrunc(in.name == "shl" ? b.CreateShl(value, count) : b.CreateLShr(value, count),
                         b.getIntNTy(type.width));
}

Value* funnel_shift(const PtxInstruction& in) {
    Builder& b = in.builder;
    Value* both = join(b, in.word(0), in.word(1));
    Value* count = in.has("clamp") ? at_most(b, in.word(2), 32) : b.CreateAnd(in.word(2), 31);
    count = b.CreateZExt(count, b.getInt64Ty());
    return in.has("l") ? field(b, b.CreateShl(both, count), 32, 32, false)
                       : field(b, b.CreateLShr(both, count), 0, 32, false);
}

Value* bit_field(const PtxInstruction& in) {
    Builder& b = in.builder;
    const PtxType type = in.type();
    const bool insert = in.name == "bfi";
    llvm::Type* wide = b.getIntNTy(2 * type.width);
    const auto count = [&](size_t index) {
        return b.CreateZExt(at_most(b, b.CreateAnd(in.word(index + insert), 255), type.width), wide);
    };
    Value* position = count(1);
    Value* one = llvm::ConstantInt::get(wide, 1);
    Value* mask = b.CreateSub(b.CreateShl(one, count(2)), one);
    Value* value = b.CreateIntCast(in.input(0), wide, type.is_signed());
    if (insert) {
        Value* kept = b.CreateAnd(b.CreateZExt(in.input(1), wide), b.CreateNot(b.CreateShl(mask, position)));
        value = b.CreateOr(kept, b.CreateShl(b.CreateAnd(value, mask), position));
    } else {
        value = b.CreateAnd(b.CreateLShr(value, position), mask);
        Value* top_bit = b.CreateXor(mask, b.CreateLShr(mask, 1));
        if (type.is_signed()) value = b.CreateSub(b.CreateXor(value, top_bit), top_bit);
    }
    return b.CreateTrunc(value, b.getIntNTy(type.width));
}

Value* find_top_bit(const PtxInstruction& in) {
    Builder& b = in.builder;
    Value* value = in.input(0);
    if (in.type().is_signed()) value = b.CreateSelect(b.CreateIsNeg(value), b.CreateNot(value), value);
    Value* zeros = b.CreateTrunc(b.CreateBinaryIntrinsic(intrinsic::ctlz, value, b.getFalse()), b.getInt32Ty());
    Value* position = in.has("shiftamt") ? zeros : b.CreateSub(b.getInt32(width_of(value) - 1), zeros);
    return b.CreateSelect(b.CreateIsNull(value), b.getInt32(~0U), position);
}

/// The position of the n-th set bit from a base, upwards or downwards.
Value* find_set_bit(const PtxInstruction& in) {
    Builder& b = in.builder;
    Value* down = b.CreateIsNeg(in.word(2));
    Value* wanted = b.CreateBinaryIntrinsic(intrinsic::abs, in.word(2), b.getFalse());
    Value* result = b.getInt32(~0U);
    Value* seen = b.getInt32(0);
    for (uint32_t step = 0; step < 32; ++step) {
        Value* position = b.CreateAdd(in.word(1), b.CreateSelect(down, b.getInt32(0 - step), b.getInt32(step)));
        Value* is_set = b.CreateAnd(b.CreateICmpULT(position, b.getInt32(32)),
                                    b.CreateTrunc(b.CreateLShr(in.word(0), b.CreateAnd(position, 31)), b.getInt1Ty()));
        seen = b.CreateAdd(seen, b.CreateZExt(is_set, b.getInt32Ty()));
        Value* found = step == 0 ? b.CreateICmpUGE(seen, wanted) : b.CreateICmpEQ(seen, wanted);
        result = b.CreateSelect(b.CreateAnd(is_set, found), position, result);
    }
    return result;
}

Value* permute(const PtxInstruction& in) {
    Builder& b = in.builder;
    if (in.modifiers.size() != 1) in.refuse();
    Value* bytes = join(b, in.word(0), in.word(1));
    Value* result = b.getInt32(0);
    for (unsigned i = 0; i < 4; ++i) {
        Value* position = b.CreateZExt(b.CreateShl(field(b, in.word(2), 4 * i, 3, false), 3), b.getInt64Ty());
        Value* byte = b.CreateTrunc(b.CreateLShr(bytes, position), b.getInt8Ty());
        byte = b.CreateSelect(b.CreateIsNull(b.CreateAnd(in.word(2), 8U << 4 * i)), byte, b.CreateAShr(byte, 7));
        result = b.CreateOr(result, b.CreateShl(b.CreateZExt(byte, b.getInt32Ty()), 8 * i));
    }
    return result;
}

Value* truth_table(const PtxInstruction& in) {
    Builder& b = in.builder;
    Value* result = b.getInt32(0);
    for (unsigned row = 0; row < 8; ++row) {
        Value* term = field(b, in.word(3), row, 1, true);
        for (unsigned i = 0; i < 3; ++i)
            term = b.CreateAnd(term, row & (4 >> i) ? in.word(i) : b.CreateNot(in.word(i)));
        result = b.CreateOr(result, term);
    }
    return result;
}

Value* dot_product(const PtxInstruction& in) {
    Builder& b = in.builder;
    const unsigned terms = in.name == "dp4a" ? 4 : 2;
    Value* sum = in.word(2);
    for (unsigned i = 0; i < terms; ++i) {
        Value* x = field(b, in.word(0), i * 32 / terms, 32 / terms, in.type(0).is_signed());
        Value* y = field(b, in.word(1), 8 * i + (in.has("hi") ? 16 : 0), 8, in.type(1).is_signed());
        sum = b.CreateAdd(sum, b.CreateMul(x, y));
    }
    return sum;
}

/// vadd4, vset2 and their kin, which work on the bytes or the halves of a word.
Value* packed(const PtxInstruction& in) {
    Builder& b = in.builder;
    const unsigned lanes = in.name.back() - '0';
    const unsigned width = 32 / lanes;
    const llvm::StringRef op = in.name.drop_back();
    const size_t sources = in.types.size() - 2;
    Value* result = in.has("add") ? in.word(2) : b.getInt32(0);
    for (unsigned lane = 0; lane < lanes; ++lane) {
        Value* x = field(b, in.word(0), lane * width, width, in.type(sources).is_signed());
        Value* y = field(b, in.word(1), lane * width, width, in.type(sources + 1).is_signed());
        Value* value = nullptr;
        if (op == "vadd") value = b.CreateAdd(x, y);
        if (op == "vsub") value = b.CreateSub(x, y);
        if (op == "vmin" || op == "vmax") value = extreme(b, op == "vmax", true, x, y);
        if (op == "vabsdiff") value = b.CreateBinaryIntrinsic(intrinsic::abs, b.CreateSub(x, y), b.getFalse());
        if (op == "vavrg") {
            Value* sum = b.CreateAdd(x, y);
            value = b.CreateAShr(b.CreateAdd(sum, b.CreateZExt(b.CreateIsNotNeg(sum), b.getInt32Ty())), 1);
        }
        if (op == "vset") {
            const std::string test = "setp." + in.modifiers[2].str() + ".s32";
            value = b.CreateZExt(emit(PtxInstruction(b, test, {x, y}, 1))[0], b.getInt32Ty());
        }
        if (!value) in.refuse();
        if (in.has("sat")) {
            const uint32_t low = in.type().is_signed() ? 0 - (1U << (width - 1)) : 0;
            value = extreme(b, true, true, value, b.getInt32(low));
            value = extreme(b, false, true, value, b.getInt32(low + (1U << width) - 1));
        }
        if (!in.has("add")) value = b.CreateShl(field(b, value, 0, width, false), lane * width);
        result = b.CreateAdd(result, value);
    }
    return result;
}

Value* single_result(const PtxInstruction& in) {
    Builder& b = in.builder;
    const llvm::StringRef name = in.name;
    const auto is = [&](std::initializer_list<llvm::StringRef> names) { return llvm::is_contained(names, name); };
    const bool is_signed = in.type().is_signed();
    if (name == "selp") return b.CreateSelect(in.predicate(2), in.input(0), in.input(1));
    if (in.type().is_float() || in.type().lanes != 1 || in.has("relu")) return nullptr;

    if (is({"add", "addc", "sub", "subc"})) return add(in, in.input(0), in.input(1));
    if (is({"mul", "mul24", "mad", "mad24", "madc"})) return multiply(in);
    if (is({"shl", "shr"})) return shift(in);
    if (is({"bfe", "bfi"})) return bit_field(in);
    if (is({"dp4a", "dp2a"})) return dot_product(in);
    if (is({"min", "max"})) return extreme(b, name == "max", is_signed, in.input(0), in.input(1));
    if (name == "div")
        return is_signed ? b.CreateSDiv(in.input(0), in.input(1)) : b.CreateUDiv(in.input(0), in.input(1));
    if (name == "rem")
        return is_signed ? b.CreateSRem(in.input(0), in.input(1)) : b.CreateURem(in.input(0), in.input(1));
    if (name == "and") return b.CreateAnd(in.input(0), in.input(1));
    if (name == "or") return b.CreateOr(in.input(0), in.input(1));
    if (name == "xor") return b.CreateXor(in.input(0), in.input(1));
    if (name == "not") return b.CreateNot(in.input(0));
    if (name == "cnot") return b.CreateIsNull(in.input(0));
    if (name == "neg") return b.CreateNeg(in.input(0));
    if (name == "abs") return b.CreateBinaryIntrinsic(intrinsic::abs, in.input(0), b.getFalse());
    if (name == "popc") return b.CreateUnaryIntrinsic(intrinsic::ctpop, in.input(0));
    if (name == "clz") return b.CreateBinaryIntrinsic(intrinsic::ctlz, in.input(0), b.getFalse());
    if (name == "brev") return b.CreateUnaryIntrinsic(intrinsic::bitreverse, in.input(0));
    if (name == "bfind") return find_top_bit(in);
    if (name == "fns") return find_set_bit(in);
    if (name == "shf") return funnel_shift(in);
    if (name == "prmt") return permute(in);
    if (name == "lop3") return truth_table(in);
    if (name == "sad") {
        Value* larger = extreme(b, true, is_signed, in.input(0), in.input(1));
        return b.CreateAdd(b.CreateSub(larger, extreme(b, false, is_signed, in.input(0), in.input(1))), in.input(2));
    }
    if (name == "bmsk") {
        const auto count = [&](size_t i) {
            return in.has("clamp") ? at_most(b, in.word(i), 32) : b.CreateAnd(in.word(i), 31);
        };
        return bit_field(PtxInstruction(b, "bfi.b32", {b.getInt32(~0U), b.getInt32(0), count(0), count(1)}, 1));
    }
    const bool is_packed = name.starts_with("v") && (name.ends_with("2") || name.ends_with("4"));
    return is_packed && in.modifiers.size() >= 3 ? packed(in) : nullptr;
}

}  // namespace

std::optional<Values> emit_integer(const PtxInstruction& in) {
    if (in.name == "mov") return move(in);
    if (Value* result = single_result(in)) return Values{result};
    return {};
}

}  // namespace cgc::host
