#include "compiler/kernels/effects/folding.hpp"

#include <llvm/IR/Constants.h>
#include <llvm/IR/DataLayout.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/KnownBits.h>

#include <map>

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::Instruction;
using llvm::isa;
using llvm::KnownBits;
using llvm::Value;

class MemberFinder {
public:
    using Path = std::vector<unsigned>;

    /// What `user` would extract from `whole`; a new instruction before it if need be.
    Value* member(Value* whole, Path path, Instruction& user) {
        while (!path.empty()) {
            if (auto* part = dyn_cast<llvm::ExtractValueInst>(whole)) {
                path.insert(path.begin(), part->idx_begin(), part->idx_end());
                whole = part->getAggregateOperand();
            } else if (auto* insertion = dyn_cast<llvm::InsertValueInst>(whole)) {
                const auto [theirs, mine] = std::ranges::mismatch(insertion->getIndices(), path);
                const bool is_inside = theirs == insertion->idx_end();
                if (is_inside) path.erase(path.begin(), mine);
                whole = is_inside ? insertion->getInsertedValueOperand() : insertion->getAggregateOperand();
            } else if (isa<llvm::PHINode, llvm::SelectInst>(whole)) {
                return chosen_member(*llvm::cast<Instruction>(whole), path);
            } else {
                return llvm::IRBuilder<>(&user).CreateExtractValue(whole, path);
            }
        }
        return whole;
    }

private:
    Value* chosen_member(Instruction& choice, const Path& path) {
        Value*& known = choices_[{&choice, path}];
        if (known) return known;
        llvm::IRBuilder<> builder(&choice);
        if (auto* select = dyn_cast<llvm::SelectInst>(&choice)) {
            Value* if_true = member(select->getTrueValue(), path, choice);
            Value* if_false = member(select->getFalseValue(), path, choice);
            return known = builder.CreateSelect(select->getCondition(), if_true, if_false);
        }
        auto& whole = llvm::cast<llvm::PHINode>(choice);
        llvm::PHINode* phi = builder.CreatePHI(llvm::ExtractValueInst::getIndexedType(whole.getType(), path), 2);
        known = phi;
        for (llvm::BasicBlock* from : whole.blocks()) {
            // A switch may have several edges from one block.
            const int earlier = phi->getBasicBlockIndex(from);
            phi->addIncoming(earlier >= 0 ? phi->getIncomingValue(earlier)
                                          : member(whole.getIncomingValueForBlock(from), path, *from->getTerminator()),
                             from);
        }
        return phi;
    }

    std::map<std::pair<const Value*, Path>, Value*> choices_;
};

/// LLVM's own looks only six instructions deep.
class BitFinder {
public:
    explicit BitFinder(const llvm::DataLayout& layout) : layout_(layout) {}

    KnownBits bits_of(const Value* value, int depth = 0) {
        constexpr int deepest = 256;
        if (const auto* constant = dyn_cast<llvm::ConstantInt>(value))
            return KnownBits::makeConstant(constant->getValue());
        // A cycle finds this entry, in which nothing is known.
        const auto [entry, is_new] = known_.try_emplace(value, layout_.getTypeSizeInBits(value->getType()));
        const auto* instruction = dyn_cast<Instruction>(value);
        if (is_new && instruction && depth < deepest) {
            if (std::optional<KnownBits> bits = compute(*instruction, depth + 1)) entry->second = std::move(*bits);
        }
        return entry->second;
    }

private:
    std::optional<KnownBits> compute(const Instruction& instruction, int depth) {
        const auto operand = [&](unsigned number) { return bits_of(instruction.getOperand(number), depth); };
        switch (instruction.getOpcode()) {
            case Instruction::And: return operand(0) & operand(1);
            case Instruction::Or: return operand(0) | operand(1);
            case Instruction::Shl:
            case Instruction::LShr:
                // The device gives long shifts a meaning that LLVM doesn't.
                if (const KnownBits count = operand(1); count.getMaxValue().ult(count.getBitWidth())) {
                    return instruction.getOpcode() == Instruction::Shl ? KnownBits::shl(operand(0), count)
                                                                       : KnownBits::lshr(operand(0), count);
                }
                return std::nullopt;
            case Instruction::ZExt:
            case Instruction::Trunc:
            case Instruction::PtrToInt:
            case Instruction::IntToPtr: return operand(0).zextOrTrunc(layout_.getTypeSizeInBits(instruction.getType()));
            case Instruction::Select: return operand(1).intersectWith(operand(2));
            case Instruction::PHI: {
                KnownBits common = operand(0);
                for (unsigned i = 1; i < instruction.getNumOperands(); ++i) common = common.intersectWith(operand(i));
                return common;
            }
            default: return std::nullopt;
        }
    }

    const llvm::DataLayout& layout_;
    std::map<const Value*, KnownBits> known_;
};

}  // namespace

bool fold_members(llvm::Function& function) {
    llvm::SmallVector<llvm::ExtractValueInst*> uses;
    for (Instruction& instruction : llvm::instructions(function)) {
        auto* use = dyn_cast<llvm::ExtractValueInst>(&instruction);
        if (use && !use->use_empty() && !use->getType()->isAggregateType() &&
            isa<llvm::ExtractValueInst, llvm::InsertValueInst, llvm::PHINode, llvm::SelectInst>(
                use->getAggregateOperand()))
            uses.push_back(use);
    }
    MemberFinder finder;
    for (llvm::ExtractValueInst* use : uses)
        use->replaceAllUsesWith(finder.member(use->getAggregateOperand(), use->getIndices(), *use));
    return !uses.empty();
}

bool fold_tags(llvm::Function& function) {
    BitFinder finder(function.getDataLayout());
    bool has_changed = false;
    for (Instruction& instruction : llvm::instructions(function)) {
        auto* choice = dyn_cast<llvm::SwitchInst>(&instruction);
        auto* test = dyn_cast<llvm::ICmpInst>(&instruction);
        if (!choice && !(test && test->isEquality() && isa<llvm::ConstantInt>(test->getOperand(1)))) continue;
        const KnownBits bits = finder.bits_of(instruction.getOperand(0));
        if (test) {
            const std::optional<bool> is_equal = KnownBits::eq(bits, finder.bits_of(test->getOperand(1)));
            if (!is_equal || test->use_empty()) continue;
            const bool holds = *is_equal == (test->getPredicate() == llvm::CmpInst::ICMP_EQ);
            test->replaceAllUsesWith(llvm::ConstantInt::getBool(test->getType(), holds));
            has_changed = true;
        } else if (bits.isConstant()) {
            choice->setCondition(llvm::ConstantInt::get(function.getContext(), bits.getConstant()));
            has_changed = true;
        } else {
            for (auto option = choice->case_begin(); option != choice->case_end();) {
                if (KnownBits::eq(bits, finder.bits_of(option->getCaseValue())) != false) {
                    ++option;
                    continue;
                }
                option->getCaseSuccessor()->removePredecessor(choice->getParent(), true);
                option = choice->removeCase(option);
                has_changed = true;
            }
        }
    }
    return has_changed;
}

}  // namespace cgc::kernels
