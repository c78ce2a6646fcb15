// Values and the instructions that compute them. LLVM's integers have no sign, so each operation gives its operands
// the one that it needs.
#include <fmt/format.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/Operator.h>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/operators.hpp"

namespace cgc::elaborate::host {
namespace {

using llvm::dyn_cast;
using llvm::Instruction;

constexpr uint64_t step_limit = 30'000'000;
constexpr size_t value_limit = 10'000'000;

std::optional<ScalarType> find_scalar_type(const llvm::Type& type) {
    if (type.isPointerTy()) return ScalarType::u64;
    if (type.isFloatTy()) return ScalarType::f32;
    if (type.isDoubleTy()) return ScalarType::f64;
    switch (type.isIntegerTy() ? type.getIntegerBitWidth() : 0) {
        case 1: return ScalarType::boolean;
        case 8: return ScalarType::u8;
        case 16: return ScalarType::i16;
        case 32: return ScalarType::i32;
        case 64: return ScalarType::i64;
        default: return std::nullopt;
    }
}

/// Whether it computes with `long double`, `__int128` or the like, which the device lacks.
bool has_odd_numbers(const Instruction& instruction) {
    const bool computes =
        llvm::isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::CmpInst, llvm::CastInst>(instruction);
    if (!computes || llvm::isa<llvm::BitCastInst, llvm::ZExtInst>(instruction)) return false;
    const bool drops_bytes =
        llvm::isa<llvm::TruncInst>(instruction) && instruction.getType()->getIntegerBitWidth() % 8 == 0;
    return !drops_bytes &&
           (!find_scalar_type(*instruction.getType()) || !find_scalar_type(*instruction.getOperand(0)->getType()));
}

uint64_t member_offset(const llvm::DataLayout& layout, llvm::Type& type, unsigned index) {
    if (auto* record = dyn_cast<llvm::StructType>(&type))
        return layout.getStructLayout(record)->getElementOffset(index);
    return index * layout.getTypeAllocSize(type.getContainedType(0));
}

}  // namespace

void Evaluator::reject_instruction(const Instruction& instruction) const {
    const auto* call = dyn_cast<llvm::CallInst>(&instruction);
    const std::string what = !call                 ? instruction.getOpcodeName()
                             : call->isInlineAsm() ? "asm"
                                                   : call->getCalledOperand()->getName().str();
    reject(where(), fmt::format("a graph can't carry out this host operation ('{}'); move it out of the graph, or into "
                                "an 'extern host' function",
                                what));
}

ScalarType Evaluator::scalar_type(const llvm::Type& type) const {
    if (const std::optional<ScalarType> scalar = find_scalar_type(type)) return *scalar;
    std::string name;
    llvm::raw_string_ostream(name) << type;
    reject(where(), fmt::format("a graph can't compute with {}; use 'double', or integers of 8, 16, 32 or 64 bits",
                                type.isX86_FP80Ty() ? "'long double'" : "values of LLVM's type '" + name + "'"));
}

/// An integer keeps the sign that it has.
Expr Evaluator::scalar(const Bytes& bytes, const llvm::Type& type) {
    const ScalarType wanted = scalar_type(type);
    if (bytes.size() == 1 && type.isIntegerTy() && wanted != ScalarType::boolean && bytes[0].offset == 0) {
        const ScalarType given = exprs_.type(bytes[0].value);
        if (!format::is_floating(given) && given != ScalarType::boolean && size_of(given) == size_of(wanted))
            return bytes[0].value;
    }
    return as_scalar(exprs_, bytes, wanted);
}

Expr Evaluator::with_sign(Expr value, bool is_signed) {
    const ScalarType type = exprs_.type(value);
    if (type == ScalarType::boolean || format::is_floating(type) || format::is_signed(type) == is_signed) return value;
    // Each unsigned type follows its signed one.
    return exprs_.convert(value, static_cast<ScalarType>(static_cast<int>(type) + (is_signed ? -1 : 1)));
}

Expr Evaluator::stable(Expr value) {
    if (exprs_.known(value) != Known::device) return value;
    // Generated code repeats a shared part at each use, so a huge value is computed a part at a time.
    constexpr uint32_t largest_at_once = 4096;
    std::map<Expr, Expr> parts;
    const auto in_parts = [&](const auto& self, Expr part) -> Expr {
        if (exprs_.type(part) == ScalarType::u64 || builder_.is_stable(part)) return part;
        if (const auto found = parts.find(part); found != parts.end()) return found->second;
        ir::ExprNode node = exprs_[part];
        for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
            node.operands[i] = self(self, node.operands[i]);
        Expr whole = exprs_.rebuild(node);
        space_.stabilise({&whole, 1});
        return parts[part] = whole;
    };
    if (exprs_.device_size(value) > largest_at_once) value = in_parts(in_parts, value);
    space_.stabilise({&value, 1});
    return value;
}

Bytes Evaluator::value_of(const llvm::Value& value) {
    if (const auto* fixed = dyn_cast<llvm::Constant>(&value)) return constant(*fixed, frame_->unit, frame_->layout);
    return frame_->registers.lookup(&value);
}

Bytes Evaluator::constant(const llvm::Constant& value, kernels::HostUnit& unit, const llvm::DataLayout& layout) {
    llvm::Type& type = *value.getType();
    if (llvm::isa<llvm::UndefValue, llvm::ConstantAggregateZero>(value)) return {};
    if (llvm::isa<llvm::ConstantPointerNull>(value)) return {{0, exprs_.integer(0, ScalarType::u64)}};
    if (llvm::isa<llvm::ConstantInt, llvm::ConstantFP>(value)) {
        const auto* real = dyn_cast<llvm::ConstantFP>(&value);
        const llvm::APInt bits = real ? real->getValue().bitcastToAPInt() : value.getUniqueInteger();
        if (const std::optional<ScalarType> scalar = find_scalar_type(type))
            return {{0, real ? exprs_.constant({*scalar, bits.getZExtValue()})
                             : exprs_.integer(bits.getSExtValue(), *scalar)}};
        Bytes words;
        for (uint64_t word = 0; word < bits.getNumWords(); ++word)
            words.push_back({8 * word, exprs_.constant({ScalarType::u64, bits.getRawData()[word]})});
        return slice(exprs_, words, 0, layout.getTypeStoreSize(&type));
    }
    if (const auto* global = dyn_cast<llvm::GlobalValue>(&value)) return {{0, address_of(unit.symbol(*global))}};
    if (const auto* element = dyn_cast<llvm::GEPOperator>(&value)) {
        llvm::APInt offset(64, 0);
        element->accumulateConstantOffset(layout, offset);
        const Expr base = constant(*llvm::cast<llvm::Constant>(element->getPointerOperand()), unit, layout)[0].value;
        return {{0, exprs_.offset(base, exprs_.integer(offset.getSExtValue()))}};
    }
    if (const auto* expression = dyn_cast<llvm::ConstantExpr>(&value)) {
        if (!expression->isCast()) reject(where(), "a graph can't work out this constant, which is made of addresses");
        return slice(exprs_, constant(*expression->getOperand(0), unit, layout), 0, layout.getTypeStoreSize(&type));
    }
    Bytes bytes;
    for (unsigned i = 0; const llvm::Constant* member = value.getAggregateElement(i); ++i)
        append(bytes, constant(*member, unit, layout), member_offset(layout, type, i));
    return bytes;
}

Expr Evaluator::arithmetic(const llvm::BinaryOperator& instruction) {
    static const std::map<unsigned, Op> operations{
        {Instruction::Add, Op::add},          {Instruction::FAdd, Op::add},         {Instruction::Sub, Op::subtract},
        {Instruction::FSub, Op::subtract},    {Instruction::Mul, Op::multiply},     {Instruction::FMul, Op::multiply},
        {Instruction::SDiv, Op::divide},      {Instruction::UDiv, Op::divide},      {Instruction::FDiv, Op::divide},
        {Instruction::SRem, Op::remainder},   {Instruction::URem, Op::remainder},   {Instruction::Shl, Op::shift_left},
        {Instruction::AShr, Op::shift_right}, {Instruction::LShr, Op::shift_right}, {Instruction::And, Op::bit_and},
        {Instruction::Or, Op::bit_or},        {Instruction::Xor, Op::bit_xor},      {Instruction::FRem, Op::math}};
    const unsigned code = instruction.getOpcode();
    const Op op = operations.at(code);
    Expr left = scalar(*instruction.getOperand(0)), right = scalar(*instruction.getOperand(1));
    if (op == Op::math) return exprs_.math(*find_math("fmod"), {left, right});

    if (op == Op::subtract && !instruction.getType()->isFloatingPointTy()) {
        std::tie(left, right) = space_.comparable(memory, left, right);
        const std::optional<ir::BufferOffset> a = exprs_.split(left), b = exprs_.split(right);
        if (a && b && a->buffer == b->buffer) return exprs_.binary(op, a->offset, b->offset);
    }
    bool is_signed = format::is_signed(exprs_.type(exprs_.as_integer(left) ? right : left));
    if (op == Op::add || op == Op::subtract || op == Op::multiply)
        is_signed = llvm::isa<llvm::OverflowingBinaryOperator>(instruction) && instruction.hasNoSignedWrap();
    if (op == Op::divide || op == Op::remainder || op == Op::shift_right)
        is_signed = code == Instruction::SDiv || code == Instruction::SRem || code == Instruction::AShr;
    // Only an unsigned number is seen to be an address.
    const auto is_address = [&](Expr value) { return exprs_.split(value) || space_.split(value); };
    if (op <= Op::subtract && (is_address(left) || is_address(right))) is_signed = false;
    left = with_sign(left, is_signed);
    right = with_sign(right, is_signed);
    if (instruction.isIntDivRem() && !space_.is_unknown(right)) {
        const Expr is_valid = exprs_.binary(Op::not_equal, right, exprs_.integer(0, exprs_.type(right)));
        builder_.require_if_reached([&] { builder_.require(is_valid, where(), [] { return "division by zero"; }); });
    }
    // A number that is an address stays one, so that the analysis still sees its buffer.
    if (op == Op::add && exprs_.split(left)) return exprs_.offset(left, with_sign(right, true));
    return exprs_.binary(op, left, right);
}

Expr Evaluator::compare(const llvm::CmpInst& instruction) {
    using llvm::CmpInst;
    Expr left = scalar(*instruction.getOperand(0)), right = scalar(*instruction.getOperand(1));
    if (instruction.isFPPredicate()) {
        const bool is_unordered = CmpInst::isUnordered(instruction.getPredicate());
        const auto less = [&](Expr a, Expr b) { return exprs_.binary(Op::less, a, b); };
        const auto equal = [&](Expr a, Expr b) { return exprs_.binary(Op::equal, a, b); };
        Expr holds = builder_.never;
        switch (is_unordered ? instruction.getInversePredicate() : instruction.getPredicate()) {
            case CmpInst::FCMP_OEQ: holds = equal(left, right); break;
            case CmpInst::FCMP_OLT: holds = less(left, right); break;
            case CmpInst::FCMP_OGT: holds = less(right, left); break;
            case CmpInst::FCMP_OLE: holds = exprs_.binary(Op::less_equal, left, right); break;
            case CmpInst::FCMP_OGE: holds = exprs_.binary(Op::less_equal, right, left); break;
            case CmpInst::FCMP_ONE: holds = exprs_.logical_or(less(left, right), less(right, left)); break;
            case CmpInst::FCMP_ORD: holds = exprs_.logical_and(equal(left, left), equal(right, right)); break;
            default: reject_instruction(instruction);
        }
        return is_unordered ? exprs_.logical_not(holds) : holds;
    }
    CmpInst::Predicate predicate = instruction.getPredicate();
    const bool is_signed = instruction.isEquality()
                               ? format::is_signed(exprs_.type(exprs_.as_integer(left) ? right : left))
                               : instruction.isSigned();
    left = with_sign(left, is_signed);
    right = with_sign(right, is_signed);
    if (llvm::ICmpInst::isGT(predicate) || llvm::ICmpInst::isGE(predicate)) {
        std::swap(left, right);
        predicate = instruction.getSwappedPredicate();
    }
    const Op op = predicate == CmpInst::ICMP_EQ     ? Op::equal
                  : predicate == CmpInst::ICMP_NE   ? Op::not_equal
                  : llvm::ICmpInst::isLT(predicate) ? Op::less
                                                    : Op::less_equal;
    if (exprs_.type(left) != ScalarType::u64) return exprs_.binary(op, left, right);

    // Comparing each side of a choice keeps the buffers' addresses out of the result.
    constexpr int deepest_choice = 4;
    const auto pointers = [&](const auto& self, Expr a, Expr b, int depth) -> Expr {
        const bool are_apart = (space_.split(a) && space_.points_into(memory, a) && exprs_.split(b)) ||
                               (space_.split(b) && space_.points_into(memory, b) && exprs_.split(a));
        if (are_apart && instruction.isEquality()) return exprs_.boolean(op == Op::not_equal);
        const bool is_choice = (exprs_.has(a, Op::address) || space_.points_into(memory, a)) && exprs_.as_integer(b) &&
                               depth < deepest_choice;
        const std::optional<std::array<Expr, 3>> choice = is_choice ? space_.split_choice(a) : std::nullopt;
        if (!choice) return compare_pointers(builder_, op, a, b);
        const Expr if_true = self(self, (*choice)[1], b, depth + 1);
        return exprs_.select((*choice)[0], if_true, self(self, (*choice)[2], b, depth + 1));
    };
    std::tie(left, right) = space_.comparable(memory, left, right);
    return pointers(pointers, left, right, 0);
}

Bytes Evaluator::cast(const llvm::CastInst& instruction) {
    const Bytes operand = value_of(*instruction.getOperand(0));
    const unsigned code = instruction.getOpcode();
    const llvm::Type &from = *instruction.getSrcTy(), &to = *instruction.getDestTy();
    if (code == Instruction::BitCast || code == Instruction::PtrToInt || code == Instruction::IntToPtr)
        return slice(exprs_, operand, 0, frame_->layout.getTypeStoreSize(instruction.getDestTy()));
    // Small structs are passed as integers of their own size.
    const bool resizes = code == Instruction::Trunc || code == Instruction::ZExt;
    if (resizes && to.getIntegerBitWidth() % 8 == 0 && from.getIntegerBitWidth() % 8 == 0 &&
        (operand.size() > 1 || !find_scalar_type(from) || !find_scalar_type(to)))
        return slice(exprs_, operand, 0, to.getIntegerBitWidth() / 8);

    Expr value = scalar(operand, from);
    ScalarType type = scalar_type(to);
    if (code == Instruction::Trunc && type == ScalarType::boolean && !ir::Interval{0, 1}.contains(exprs_.range(value)))
        value = exprs_.binary(Op::bit_and, value, exprs_.integer(1, exprs_.type(value)));
    if (code == Instruction::SExt && from.isIntegerTy(1))
        return {{0, exprs_.unary(Op::negate, exprs_.convert(value, type))}};
    if (code == Instruction::SExt || code == Instruction::SIToFP) value = with_sign(value, true);
    if (code == Instruction::ZExt || code == Instruction::UIToFP) value = with_sign(value, false);
    if (code == Instruction::FPToSI || code == Instruction::FPToUI)
        type = exprs_.type(with_sign(exprs_.integer(0, type), code == Instruction::FPToSI));
    return {{0, stable(exprs_.convert(value, type))}};
}

Expr Evaluator::element_address(const llvm::GetElementPtrInst& instruction) {
    int64_t fixed = 0;
    std::optional<Expr> varying;
    for (auto step = gep_type_begin(instruction); step != gep_type_end(instruction); ++step) {
        const Expr index = exprs_.convert(with_sign(scalar(*step.getOperand()), true), ScalarType::i64);
        const std::optional<int64_t> number = exprs_.as_integer(index);
        if (llvm::StructType* record = step.getStructTypeOrNull()) {
            fixed += member_offset(frame_->layout, *record, *number);
        } else if (const uint64_t stride = step.getSequentialElementStride(frame_->layout); number) {
            fixed += *number * stride;
        } else {
            const Expr bytes = exprs_.binary(Op::multiply, index, exprs_.integer(stride));
            varying = varying ? exprs_.binary(Op::add, *varying, bytes) : bytes;
        }
    }
    const Expr bytes = varying ? exprs_.binary(Op::add, *varying, exprs_.integer(fixed)) : exprs_.integer(fixed);
    return exprs_.offset(scalar(*instruction.getPointerOperand()), bytes);
}

std::optional<Evaluator::MemberArray> Evaluator::member_array(const llvm::Value& pointer) {
    const auto* step = dyn_cast<llvm::GetElementPtrInst>(&pointer);
    if (step && exprs_.as_integer(scalar(pointer))) return std::nullopt;
    for (; step; step = dyn_cast<llvm::GetElementPtrInst>(step->getPointerOperand())) {
        const auto* array = dyn_cast<llvm::ArrayType>(step->getResultElementType());
        // Bytes may be those of the whole struct.
        const auto* record = dyn_cast<llvm::StructType>(step->getSourceElementType());
        if (!record || !array || array->getElementType()->isIntegerTy(8)) continue;
        const std::optional<HostAddress> start = space_.split(scalar(*step));
        const std::optional<int64_t> first = start ? exprs_.as_integer(start->offset) : std::nullopt;
        // The last member may stand for more that follow the struct, and padding.
        const auto is_padding = [](const llvm::Type* type) {
            return type->isArrayTy() && type->getArrayElementType()->isIntegerTy(8);
        };
        const uint64_t member = llvm::cast<llvm::ConstantInt>(step->getOperand(2))->getZExtValue();
        const ir::Wide size = llvm::all_of(record->elements().drop_front(member + 1), is_padding)
                                  ? largest_object
                                  : frame_->layout.getTypeAllocSize(step->getResultElementType()).getFixedValue();
        if (first) return MemberArray{start->object, {*first, *first + size - 1}};
    }
    return std::nullopt;
}

Bytes Evaluator::aggregate(const Instruction& instruction) {
    const auto* insertion = dyn_cast<llvm::InsertValueInst>(&instruction);
    llvm::Type* type = instruction.getOperand(0)->getType();
    const uint64_t whole = frame_->layout.getTypeStoreSize(type);
    uint64_t offset = 0;
    for (const unsigned index :
         insertion ? insertion->getIndices() : llvm::cast<llvm::ExtractValueInst>(instruction).getIndices()) {
        offset += member_offset(frame_->layout, *type, index);
        type = llvm::ExtractValueInst::getIndexedType(type, index);
    }
    const uint64_t size = frame_->layout.getTypeStoreSize(type);
    const Bytes old = value_of(*instruction.getOperand(0));
    if (!insertion) return slice(exprs_, old, offset, size);
    Bytes result = slice(exprs_, old, 0, offset);
    append(result, value_of(*insertion->getInsertedValueOperand()), offset);
    append(result, slice(exprs_, old, offset + size, whole - offset - size), offset + size);
    return result;
}

Bytes Evaluator::choose(Expr condition, const Bytes& if_true, const Bytes& if_false, uint64_t size) {
    if (const std::optional<int64_t> decided = exprs_.as_integer(condition)) return *decided != 0 ? if_true : if_false;
    Contents yes, no;
    yes.write(exprs_, 0, size, if_true);
    no.write(exprs_, 0, size, if_false);
    for (const Span span : no.differences(exprs_, yes))
        no.write(exprs_, span.offset, stable(space_.choose(condition, yes.read(exprs_, span), no.read(exprs_, span))));
    return no.read(exprs_, 0, size);
}

/// There is one thread, so nothing need be atomic. Smart pointers count with these.
Bytes Evaluator::update(const llvm::AtomicRMWInst& instruction) {
    const bool adds = instruction.getOperation() == llvm::AtomicRMWInst::Add;
    if (!adds && instruction.getOperation() != llvm::AtomicRMWInst::Sub) reject_instruction(instruction);
    const Expr pointer = scalar(*instruction.getPointerOperand()), step = scalar(*instruction.getValOperand());
    const ScalarType type = exprs_.type(step);
    const Expr old = as_scalar(exprs_, load(pointer, size_of(type), type), type);
    store(pointer, size_of(type), {{0, stable(exprs_.binary(adds ? Op::add : Op::subtract, old, step))}},
          size_of(type));
    return {{0, old}};
}

bool Evaluator::execute(const Instruction& instruction) {
    if (++steps_ > step_limit || exprs_.size() > value_limit) {
        throw LimitReached{{where(),
                            "evaluating the host code takes more than the limit of 30 million steps; prepare "
                            "large inputs outside the graph, and pass them as arrays"}};
    }
    const llvm::DataLayout& layout = frame_->layout;
    const auto one = [&](Expr value) { return Bytes{{0, stable(value)}}; };
    Bytes result;
    if (has_odd_numbers(instruction)) {
        result = fold(instruction);
    } else if (const auto* operation = dyn_cast<llvm::BinaryOperator>(&instruction)) {
        result = one(arithmetic(*operation));
    } else if (const auto* comparison = dyn_cast<llvm::CmpInst>(&instruction)) {
        result = one(compare(*comparison));
    } else if (const auto* conversion = dyn_cast<llvm::CastInst>(&instruction)) {
        result = cast(*conversion);
    } else if (const auto* element = dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
        result = one(element_address(*element));
    } else if (const auto* read = dyn_cast<llvm::LoadInst>(&instruction)) {
        const uint64_t size = layout.getTypeStoreSize(read->getType()), alignment = read->getAlign().value();
        const std::optional<ScalarType> type = find_scalar_type(*read->getType());
        const ScopedValue member(accessed_member_, member_array(*read->getPointerOperand()));
        result = load(scalar(*read->getPointerOperand()), size,
                      type && alignment >= size ? *type : unsigned_word(std::min(alignment, size & -size)));
    } else if (const auto* write = dyn_cast<llvm::StoreInst>(&instruction)) {
        const llvm::Value& value = *write->getValueOperand();
        const ScopedValue member(accessed_member_, member_array(*write->getPointerOperand()));
        store(scalar(*write->getPointerOperand()), layout.getTypeStoreSize(value.getType()), value_of(value),
              write->getAlign().value());
    } else if (const auto* variable = dyn_cast<llvm::AllocaInst>(&instruction)) {
        const Expr count = exprs_.convert(with_sign(scalar(*variable->getArraySize()), false), ScalarType::i64);
        const Expr size = exprs_.integer(layout.getTypeAllocSize(variable->getAllocatedType()));
        result = one(allocate(Object::Kind::stack, exprs_.binary(Op::multiply, count, size), site()));
    } else if (const auto* called = dyn_cast<llvm::CallInst>(&instruction)) {
        std::optional<Bytes> returned = call(*called);
        if (!returned) return false;
        result = std::move(*returned);
    } else if (const auto* choice = dyn_cast<llvm::SelectInst>(&instruction)) {
        result = choose(scalar(*choice->getCondition()), value_of(*choice->getTrueValue()),
                        value_of(*choice->getFalseValue()), layout.getTypeStoreSize(choice->getType()));
    } else if (llvm::isa<llvm::ExtractValueInst, llvm::InsertValueInst>(instruction)) {
        result = aggregate(instruction);
    } else if (const auto* atomic = dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
        result = update(*atomic);
    } else if (instruction.getOpcode() == Instruction::FNeg) {
        result = one(exprs_.unary(Op::negate, scalar(*instruction.getOperand(0))));
    } else if (instruction.getOpcode() == Instruction::Freeze) {
        result = value_of(*instruction.getOperand(0));
    } else if (instruction.getOpcode() != Instruction::Fence) {
        reject_instruction(instruction);
    }
    if (!instruction.use_empty()) frame_->registers[&instruction] = std::move(result);
    return true;
}

}  // namespace cgc::elaborate::host
