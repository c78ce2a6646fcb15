// Floating-point arithmetic, conversions and comparisons. What the GPU approximates is computed accurately, and
// subnormal numbers are kept even under `.ftz`.
#include <llvm/ADT/StringSwitch.h>

#include "compiler/host/ptx.hpp"

namespace cgc::host {
namespace {

using llvm::CmpInst;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr PtxType f32{PtxType::floating, 32};

Number number_of(PtxType type) {
    if (!type.is_float()) return type.is_signed() ? Number::s64 : Number::u64;
    if (type.kind == PtxType::bfloat) return Number::bf16;
    return type.width == 16 ? Number::f16 : type.width == 32 ? Number::f32 : Number::f64;
}

/// A float or a double with the value that the bits stand for.
Value* decode(Builder& b, Value* bits, PtxType type) {
    switch (number_of(type)) {
        case Number::f16: return b.CreateFPExt(b.CreateBitCast(bits, b.getHalfTy()), b.getFloatTy());
        case Number::bf16: return b.CreateBitCast(b.CreateShl(b.CreateZExt(bits, b.getInt32Ty()), 16), b.getFloatTy());
        case Number::f32: return b.CreateBitCast(bits, b.getFloatTy());
        default: return b.CreateBitCast(bits, b.getDoubleTy());
    }
}

/// Rounds a float or a double to the bits of `type`.
Value* encode(Builder& b, Value* value, PtxType type, Rounding rounding = Rounding::nearest) {
    const Number from = value->getType()->isFloatTy() ? Number::f32 : Number::f64;
    const Number to = number_of(type);
    const bool nearest = rounding == Rounding::nearest;
    Value* result = nullptr;
    if (from == to || to == Number::f64 || (to == Number::f32 && nearest)) {
        result = b.CreateFPCast(value, to == Number::f32 ? b.getFloatTy() : b.getDoubleTy());
    } else if (from == Number::f32 && to == Number::f16 && nearest) {
        result = b.CreateFPTrunc(value, b.getHalfTy());
    } else {
        result = call_convert(b, value, from, to, rounding);
    }
    result = b.CreateBitCast(result, b.getIntNTy(type.width));
    return type.width == 16 ? b.CreateSelect(b.CreateFCmpUNO(value, value), b.getInt16(0x7fff), result) : result;
}

Value* lane_input(const PtxInstruction& in, size_t index, PtxType type, unsigned lane) {
    Builder& b = in.builder;
    Value* bits = b.CreateLShr(in.input(index, type), lane * type.width);
    return decode(b, b.CreateTrunc(bits, b.getIntNTy(type.width)), type);
}

Value* pack(Builder& b, const Values& lanes) {
    if (lanes.size() == 1) return lanes[0];
    const unsigned width = lanes[0]->getType()->getIntegerBitWidth();
    llvm::Type* type = b.getIntNTy(2 * width);
    return b.CreateOr(b.CreateZExt(lanes[0], type), b.CreateShl(b.CreateZExt(lanes[1], type), width));
}

Value* constant_like(Value* other, double value) { return llvm::ConstantFP::get(other->getType(), value); }

Value* clamp(const PtxInstruction& in, Value* value) {
    Builder& b = in.builder;
    Value* zero = constant_like(value, 0);
    if (in.has("relu")) return b.CreateSelect(b.CreateFCmpOLT(value, zero), zero, value);
    if (!in.has("sat")) return value;
    Value* one = constant_like(value, 1);
    return b.CreateSelect(b.CreateFCmpOGT(value, zero), b.CreateSelect(b.CreateFCmpOLT(value, one), value, one), zero);
}

Value* rounded(const PtxInstruction& in, RoundedOp op, const Values& x) {
    Builder& b = in.builder;
    if (in.rounding() != Rounding::nearest) return call_rounded(b, op, in.rounding(), x);
    switch (op) {
        case RoundedOp::add: return b.CreateFAdd(x[0], x[1]);
        case RoundedOp::multiply: return b.CreateFMul(x[0], x[1]);
        case RoundedOp::divide: return b.CreateFDiv(x[0], x[1]);
        case RoundedOp::fma: return b.CreateIntrinsic(intrinsic::fma, {x[0]->getType()}, x);
        case RoundedOp::sqrt: return b.CreateUnaryIntrinsic(intrinsic::sqrt, x[0]);
    }
    return nullptr;
}

/// One lane of the result, not yet rounded to 16 bits. Null if the instruction isn't arithmetic.
Value* arithmetic(const PtxInstruction& in, Values x) {
    Builder& b = in.builder;
    const llvm::StringRef name = in.name;
    if (x.size() == 1) {
        const auto function = llvm::StringSwitch<intrinsic::ID>(name)
                                  .Case("abs", intrinsic::fabs)
                                  .Case("sin", intrinsic::sin)
                                  .Case("cos", intrinsic::cos)
                                  .Case("tanh", intrinsic::tanh)
                                  .Case("ex2", intrinsic::exp2)
                                  .Case("lg2", intrinsic::log2)
                                  .Default(intrinsic::not_intrinsic);
        if (function != intrinsic::not_intrinsic) return b.CreateUnaryIntrinsic(function, x[0]);
        if (name == "neg") return b.CreateFNeg(x[0]);
        if (name == "sqrt") return rounded(in, RoundedOp::sqrt, x);
        if (name == "rcp") return rounded(in, RoundedOp::divide, {constant_like(x[0], 1), x[0]});
        if (name == "rsqrt") return b.CreateFDiv(constant_like(x[0], 1), rounded(in, RoundedOp::sqrt, x));
    } else if (x.size() == 2) {
        if (name == "add") return rounded(in, RoundedOp::add, x);
        if (name == "sub") return rounded(in, RoundedOp::add, {x[0], b.CreateFNeg(x[1])});
        if (name == "mul") return rounded(in, RoundedOp::multiply, x);
        if (name == "div") return rounded(in, RoundedOp::divide, x);
        if (name == "copysign") return b.CreateCopySign(x[1], x[0]);
        if (in.has("xorsign")) in.refuse();
        if (name == "min") return in.has("NaN") ? b.CreateMinimum(x[0], x[1]) : b.CreateMinimumNum(x[0], x[1]);
        if (name == "max") return in.has("NaN") ? b.CreateMaximum(x[0], x[1]) : b.CreateMaximumNum(x[0], x[1]);
    } else if (x.size() == 3 && (name == "fma" || name == "mad")) {
        if (in.type().width == 16) {
            for (Value*& operand : x) operand = b.CreateFPExt(operand, b.getDoubleTy());
        }
        return rounded(in, RoundedOp::fma, x);
    }
    return nullptr;
}

Value* convert_integer(const PtxInstruction& in, PtxType to, PtxType from) {
    Builder& b = in.builder;
    Value* value = b.CreateIntCast(in.input(0, from), b.getInt128Ty(), from.is_signed());
    if (in.has("sat")) {
        using llvm::APInt;
        const APInt low = to.is_signed() ? APInt::getSignedMinValue(to.width).sext(128) : APInt(128, 0);
        const APInt high = to.is_signed() ? APInt::getSignedMaxValue(to.width) : APInt::getMaxValue(to.width);
        value = b.CreateBinaryIntrinsic(intrinsic::smax, value, b.getInt(low));
        value = b.CreateBinaryIntrinsic(intrinsic::smin, value, b.getInt(high.zext(128)));
    }
    return b.CreateTrunc(value, b.getIntNTy(to.width));
}

/// To a pair of FP8, which always saturates, or from one.
Value* convert_fp8(const PtxInstruction& in, Number fp8) {
    Builder& b = in.builder;
    const PtxType other = in.type();
    if (!in.has("rn") || !other.is_float()) in.refuse();
    Values lanes;
    for (unsigned lane = 0; lane < 2; ++lane) {
        if (in.has("satfinite")) {
            Value* value =
                clamp(in, other.lanes == 2 ? lane_input(in, 0, other, lane) : lane_input(in, 1 - lane, other, 0));
            Value* largest = constant_like(value, fp8 == Number::e4m3 ? 448 : 57344);
            Value* finite = b.CreateMaximum(b.CreateMinimum(value, largest), b.CreateFNeg(largest));
            lanes.push_back(b.CreateSelect(b.CreateFCmpUNO(value, value), b.getInt8(0x7f),
                                           call_convert(b, finite, Number::f32, fp8, Rounding::nearest)));
        } else {
            Value* bits = b.CreateTrunc(b.CreateLShr(in.input(0, {PtxType::bits, 16}), 8 * lane), b.getInt8Ty());
            Value* value = decode(b, call_convert(b, bits, fp8, Number::f32, Rounding::nearest), f32);
            lanes.push_back(encode(b, clamp(in, value), other));
        }
    }
    return pack(b, lanes);
}

Value* convert(const PtxInstruction& in) {
    Builder& b = in.builder;
    if (in.has("e4m3x2") || in.has("e5m2x2")) return convert_fp8(in, in.has("e4m3x2") ? Number::e4m3 : Number::e5m2);
    const PtxType to = in.type(0);
    const PtxType from = in.type(1);
    if (in.which({"satfinite", "pack", "rs", "rna"}) || from.lanes != 1) in.refuse();
    if (!from.is_float() && to.is_float()) {
        Value* value = b.CreateIntCast(in.input(0, from), b.getInt64Ty(), from.is_signed());
        if (in.rounding() == Rounding::nearest && to.width >= 32) {
            llvm::Type* type = to.width == 32 ? b.getFloatTy() : b.getDoubleTy();
            return clamp(in, from.is_signed() ? b.CreateSIToFP(value, type) : b.CreateUIToFP(value, type));
        }
        return encode(
            b, clamp(in, decode(b, call_convert(b, value, number_of(from), number_of(to), in.rounding()), to)), to);
    }
    const auto source = [&](size_t index) {
        constexpr intrinsic::ID to_integral[] = {intrinsic::roundeven, intrinsic::trunc, intrinsic::floor,
                                                 intrinsic::ceil};
        Value* value = lane_input(in, index, from, 0);
        const auto mode = in.which({"rni", "rzi", "rmi", "rpi"});
        return mode ? b.CreateUnaryIntrinsic(to_integral[*mode], value) : value;
    };
    if (to.is_float()) {
        Values lanes;
        for (unsigned lane = to.lanes; lane-- > 0;)
            lanes.push_back(encode(b, clamp(in, source(lane)), to, in.rounding()));
        return pack(b, lanes);
    }
    Value* result = nullptr;
    if (from.is_float()) {
        Value* value = source(0);
        result = b.CreateIntrinsic(to.is_signed() ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
                                   {b.getIntNTy(to.width), value->getType()}, {value});
    } else {
        result = convert_integer(in, to, from);
    }
    return b.CreateIntCast(result, b.getInt64Ty(), to.is_signed());
}

Value* compare(const PtxInstruction& in, PtxType type, unsigned lane) {
    Builder& b = in.builder;
    if (type.is_float()) {
        constexpr CmpInst::Predicate predicates[] = {
            CmpInst::FCMP_OEQ, CmpInst::FCMP_ONE, CmpInst::FCMP_OLT, CmpInst::FCMP_OLE, CmpInst::FCMP_OGT,
            CmpInst::FCMP_OGE, CmpInst::FCMP_UEQ, CmpInst::FCMP_UNE, CmpInst::FCMP_ULT, CmpInst::FCMP_ULE,
            CmpInst::FCMP_UGT, CmpInst::FCMP_UGE, CmpInst::FCMP_ORD, CmpInst::FCMP_UNO};
        const auto test =
            in.which({"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"});
        if (!test) in.refuse();
        return b.CreateFCmp(predicates[*test], lane_input(in, 0, type, lane), lane_input(in, 1, type, lane));
    }
    constexpr CmpInst::Predicate predicates[] = {
        CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_ULT, CmpInst::ICMP_ULE, CmpInst::ICMP_UGT,
        CmpInst::ICMP_UGE, CmpInst::ICMP_ULT, CmpInst::ICMP_ULE, CmpInst::ICMP_UGT, CmpInst::ICMP_UGE};
    const auto test = in.which({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"});
    if (!test || type.lanes != 1) in.refuse();
    const auto predicate = type.is_signed() ? llvm::ICmpInst::getSignedPredicate(predicates[*test]) : predicates[*test];
    return b.CreateICmp(predicate, in.input(0, type), in.input(1, type));
}

Value* combine(const PtxInstruction& in, Value* test) {
    constexpr llvm::Instruction::BinaryOps ops[] = {llvm::Instruction::And, llvm::Instruction::Or,
                                                    llvm::Instruction::Xor};
    const auto op = in.which({"and", "or", "xor"});
    return op ? in.builder.CreateBinOp(ops[*op], test, in.predicate(2)) : test;
}

Values set_predicate(const PtxInstruction& in) {
    Value* first = compare(in, in.type(), 0);
    Value* second = in.type().lanes == 2 ? compare(in, in.type(), 1) : in.builder.CreateNot(first);
    return {combine(in, first), combine(in, second)};
}

Value* set(const PtxInstruction& in) {
    Builder& b = in.builder;
    const PtxType to = in.type(0);
    const PtxType from = in.type(1);
    Values lanes;
    for (unsigned lane = 0; lane < from.lanes; ++lane) {
        Value* test = combine(in, compare(in, from, lane));
        lanes.push_back(to.is_float() ? encode(b, b.CreateUIToFP(test, b.getFloatTy()), to)
                                      : b.CreateSExt(test, b.getIntNTy(to.width / from.lanes)));
    }
    return pack(b, lanes);
}

}  // namespace

std::optional<Values> emit_float(const PtxInstruction& in) {
    Builder& b = in.builder;
    if (in.name == "cvt") return Values{convert(in)};
    if (in.name == "setp") return set_predicate(in);
    if (in.name == "set") return Values{set(in)};
    if (in.name == "slct") {
        Value* test = in.type(1).is_float()
                          ? b.CreateFCmpOGE(lane_input(in, 2, f32, 0), llvm::ConstantFP::get(b.getFloatTy(), 0))
                          : b.CreateIsNotNeg(in.word(2));
        return Values{b.CreateSelect(test, in.input(0), in.input(1))};
    }
    if (in.types.size() != 1 || !in.type().is_float() || in.name == "mov" || in.name == "selp") return {};
    Values lanes;
    for (unsigned lane = 0; lane < in.type().lanes; ++lane) {
        Values operands;
        for (size_t i = 0; i < in.inputs.size(); ++i) operands.push_back(lane_input(in, i, in.type(), lane));
        Value* result = arithmetic(in, operands);
        if (!result) in.refuse();
        lanes.push_back(encode(b, clamp(in, result), in.type()));
    }
    return Values{pack(b, lanes)};
}

}  // namespace cgc::host
