#include "compiler/kernels/effects/term_builder.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/InlineAsm.h>

#include "compiler/kernels/effects/kept_pointers.hpp"
#include "compiler/kernels/effects/opaque_code.hpp"
#include "compiler/kernels/effects/tables.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::Instruction;
using llvm::isa;

/// After a thousand early returns, each access would have a thousand tests to assume, which takes quadratic time in
/// all. So a longer chain of tests than this keeps only those at its two ends: the kernel's guards, and the nearest.
constexpr size_t longest_chain = 48, kept_at_each_end = 12;

std::optional<TermOp> binary_op(unsigned opcode) {
    switch (opcode) {
        case Instruction::Add: return TermOp::add;
        case Instruction::Sub: return TermOp::subtract;
        case Instruction::Mul: return TermOp::multiply;
        case Instruction::UDiv: return TermOp::unsigned_divide;
        case Instruction::SDiv: return TermOp::signed_divide;
        case Instruction::URem: return TermOp::unsigned_remainder;
        case Instruction::SRem: return TermOp::signed_remainder;
        case Instruction::Shl: return TermOp::shift_left;
        case Instruction::LShr: return TermOp::unsigned_shift_right;
        case Instruction::AShr: return TermOp::signed_shift_right;
        case Instruction::And: return TermOp::bit_and;
        case Instruction::Or: return TermOp::bit_or;
        case Instruction::Xor: return TermOp::bit_xor;
        default: return std::nullopt;
    }
}

std::optional<TermOp> extremum_op(llvm::StringRef name) {
    if (name == "__nv_min" || name == "__nv_llmin" || name.starts_with("llvm.smin.")) return TermOp::signed_min;
    if (name == "__nv_max" || name == "__nv_llmax" || name.starts_with("llvm.smax.")) return TermOp::signed_max;
    if (name == "__nv_umin" || name == "__nv_ullmin" || name.starts_with("llvm.umin.")) return TermOp::unsigned_min;
    if (name == "__nv_umax" || name == "__nv_ullmax" || name.starts_with("llvm.umax.")) return TermOp::unsigned_max;
    return std::nullopt;
}

bool is_in_shared_memory(const llvm::Value& pointer) {
    if (pointer.getType()->isPointerTy() && pointer.getType()->getPointerAddressSpace() == shared_address_space)
        return true;
    const auto* call = dyn_cast<llvm::CallInst>(&pointer);
    const auto* assembly = call ? dyn_cast<llvm::InlineAsm>(call->getCalledOperand()) : nullptr;
    return assembly && gives_shared_address(assembly->getAsmString());
}

/// An address on the heap, or half of that of a cooperative launch's workspace.
bool is_outside_the_graph(const llvm::Value& pointer) {
    const auto* call = dyn_cast<llvm::CallInst>(&pointer);
    const auto* assembly = call ? dyn_cast<llvm::InlineAsm>(call->getCalledOperand()) : nullptr;
    if (!assembly) return as_marker(&pointer, "malloc") != nullptr;
    const OpaqueEffects effects = effects_of_assembly(assembly->getAsmString());
    return effects.synchronises_grid && effects.only_gives_result() && call->arg_empty();
}

}  // namespace

const llvm::CallInst* as_marker(const llvm::Value* value, llvm::StringRef marker) {
    const auto* call = dyn_cast<llvm::CallInst>(value);
    return call && call->getCalledFunction() && call->getCalledFunction()->getName() == marker ? call : nullptr;
}

uint32_t constant_operand(const llvm::CallInst& call, unsigned number) {
    return llvm::cast<llvm::ConstantInt>(call.getArgOperand(number))->getZExtValue();
}

TermBuilder::TermBuilder(llvm::Function& function, const VariableNames& names, Summary& summary)
    : layout_(function.getDataLayout()),
      names_(names),
      terms_(summary.terms),
      tables_(summary.tables),
      dominators_(function),
      post_dominators_(function),
      loops_(dominators_) {
    always_ = constant(1, 1);
    llvm::ReversePostOrderTraversal<const llvm::Function*> order(&function);
    is_irreducible_ = llvm::containsIrreducibleCFG<const llvm::BasicBlock*>(order, loops_);
    // In this order each translation finds its operands done, so that long kernels don't recurse deeply.
    for (const llvm::BasicBlock* block : order) {
        condition(block);
        for (const Instruction& instruction : *block) {
            if (instruction.getType()->isIntOrPtrTy()) term(&instruction);
        }
    }
    for (const auto& [counter, phi] : counters_) {
        const TermId again = goes_round(*loops_.getLoopFor(phi->getParent()));
        terms_[counter].operands[2] = again;
    }
}

TermId TermBuilder::goes_round(const llvm::Loop& loop) {
    const llvm::BasicBlock *header = loop.getHeader(), *latch = loop.getLoopLatch();
    return latch ? binary(TermOp::bit_and, condition_from(header, latch), edge_condition(latch, header)) : unknown(1);
}

int64_t TermBuilder::loop_number(const llvm::BasicBlock* block) const {
    const llvm::Loop* loop = loops_.getLoopFor(block);
    return loop ? loop->getHeader()->getNumber() : Loop::none;
}

TermId TermBuilder::add(Term term) {
    terms_.push_back(term);
    return terms_.size() - 1;
}

TermId TermBuilder::constant(int64_t value, unsigned bits) {
    return add({TermOp::constant, static_cast<uint16_t>(bits), value});
}

TermId TermBuilder::unknown(unsigned bits) { return add({TermOp::unknown, static_cast<uint16_t>(bits)}); }

TermId TermBuilder::binary(TermOp op, TermId left, TermId right) {
    if (op == TermOp::bit_and && (left == always_ || right == always_)) return left == always_ ? right : left;
    if (terms_[left].bits == 1 && (op == TermOp::bit_and || op == TermOp::bit_or)) return extended(op, left, right);
    const bool compares = op == TermOp::equal || op == TermOp::unsigned_less || op == TermOp::signed_less;
    return add({op, compares ? uint16_t{1} : terms_[left].bits, 0, 0, {left, right}});
}

TermId TermBuilder::extended(TermOp op, TermId chain, TermId truth) {
    const auto link = [&](TermId left, TermId right) { return add({op, 1, 0, 0, {left, right}}); };
    llvm::SmallVector<TermId, longest_chain> links;  // From the last to the first.
    for (TermId id = chain; terms_[id].op == op; id = terms_[id].operands[0]) links.push_back(id);
    if (links.size() >= longest_chain) {
        // An unknown stands for the middle, so nothing follows from the result that isn't true.
        has_dropped_tests_ = true;
        chain = link(links[links.size() - kept_at_each_end], unknown(1));
        for (size_t i = kept_at_each_end; i-- > 0;) chain = link(chain, terms_[links[i]].operands[1]);
    }
    return link(chain, truth);
}

TermId TermBuilder::selection(TermId truth, TermId if_true, TermId if_false) {
    const Term yes = terms_[if_true], no = terms_[if_false];
    // These are how LLVM writes `&&` and `||`.
    if (yes.bits == 1 && no.op == TermOp::constant && no.value == 0) return binary(TermOp::bit_and, truth, if_true);
    if (yes.bits == 1 && yes.op == TermOp::constant && yes.value != 0) return binary(TermOp::bit_or, truth, if_false);
    return add({TermOp::select, yes.bits, 0, 0, {truth, if_true, if_false}});
}

TermId TermBuilder::negation(TermId truth) { return add({TermOp::logical_not, 1, 0, 0, {truth}}); }

TermId TermBuilder::resized(TermId value, unsigned bits, TermOp extension) {
    if (terms_[value].bits == bits) return value;
    return add({terms_[value].bits > bits ? TermOp::truncate : extension, static_cast<uint16_t>(bits), 0, 0, {value}});
}

unsigned TermBuilder::bits_of(const llvm::Value* value) const {
    return value->getType()->isIntegerTy() ? value->getType()->getIntegerBitWidth() : 64;
}

TermId TermBuilder::term(const llvm::Value* value) {
    if (const auto known = values_.find(value); known != values_.end()) return known->second;
    const auto fits = [&](const llvm::Value* v) { return v->getType()->isIntOrPtrTy() && bits_of(v) <= 64; };
    const bool is_modelled = fits(value) && (!isa<llvm::CastInst, llvm::ICmpInst>(value) ||
                                             fits(llvm::cast<llvm::User>(value)->getOperand(0)));
    const TermId result = is_modelled ? translate(value) : unknown(std::min(bits_of(value), 64U));
    return values_[value] = result;
}

std::optional<ArgumentBytes> TermBuilder::argument_at(const llvm::Value* pointer, uint32_t size) const {
    int64_t offset = 0;
    const llvm::CallInst* marker =
        as_marker(llvm::GetPointerBaseWithConstantOffset(pointer, offset, layout_), argument_marker);
    if (!marker) return std::nullopt;
    return ArgumentBytes{constant_operand(*marker, 0), static_cast<uint32_t>(offset), size};
}

TermId TermBuilder::translate(const llvm::Value* value) {
    const unsigned bits = bits_of(value);
    if (const auto* integer = dyn_cast<llvm::ConstantInt>(value)) {
        return constant(bits == 1 ? integer->getZExtValue() : integer->getSExtValue(), bits);
    }
    if (isa<llvm::ConstantPointerNull>(value)) return constant(0, bits);
    if (isa<llvm::GlobalVariable>(value)) return add({TermOp::variable});
    if (isa<llvm::AllocaInst>(value) || as_marker(value, argument_marker))
        return add({TermOp::unknown, 64, Term::local_address});
    if (const auto* address = dyn_cast<llvm::GEPOperator>(value))
        return translate_address(*address, term(address->getPointerOperand()));
    if (const auto* comparison = dyn_cast<llvm::ICmpInst>(value)) return translate_comparison(*comparison);
    if (const auto* call = dyn_cast<llvm::CallInst>(value)) return translate_call(*call);
    if (const auto* phi = dyn_cast<llvm::PHINode>(value)) return translate_phi(*phi);
    if (const auto* load = dyn_cast<llvm::LoadInst>(value)) return translate_load(*load);
    const auto* operation = dyn_cast<llvm::Operator>(value);
    if (!operation) return unknown(bits);
    const auto operand = [&](unsigned number) { return term(operation->getOperand(number)); };
    if (const std::optional<TermOp> op = binary_op(operation->getOpcode())) return binary(*op, operand(0), operand(1));
    switch (operation->getOpcode()) {
        case Instruction::SExt: return resized(operand(0), bits, TermOp::sign_extend);
        case Instruction::ZExt:
        case Instruction::Trunc:
        case Instruction::PtrToInt:
        case Instruction::IntToPtr:
        case Instruction::AddrSpaceCast:
        case Instruction::Freeze: return resized(operand(0), bits, TermOp::zero_extend);
        case Instruction::Select: return selection(operand(0), operand(1), operand(2));
        default: return unknown(bits);
    }
}

TermId TermBuilder::translate_load(const llvm::LoadInst& load) {
    const auto bits = static_cast<uint16_t>(bits_of(&load));
    if (const std::optional<ArgumentBytes> bytes = argument_at(load.getPointerOperand(), bits / 8))
        return add({TermOp::argument, bits, bytes->argument, bytes->offset});
    if (!load.getType()->isIntegerTy() || !load.isSimple()) return unknown(bits);
    const auto [variable, offset] = place_in_variable(load.getPointerOperand());
    if (!variable || names_.contains(variable)) return unknown(bits);
    const auto [position, is_new] = table_positions_.try_emplace({variable, bits}, tables_.size());
    if (is_new) tables_.push_back(read_table(*variable, bits));
    if (tables_[position->second].entries.empty()) return unknown(bits);
    return add({TermOp::table, bits, static_cast<int64_t>(position->second), 0, {offset}});
}

std::pair<const llvm::GlobalVariable*, TermId> TermBuilder::place_in_variable(const llvm::Value* pointer) {
    pointer = pointer->stripPointerCasts();
    if (const auto* variable = dyn_cast<llvm::GlobalVariable>(pointer)) return {variable, constant(0, 64)};
    if (const auto* local = dyn_cast<llvm::AllocaInst>(pointer)) return {initialiser_of(*local), constant(0, 64)};
    if (const llvm::CallInst* site = as_marker(pointer, site_marker)) return place_in_variable(site->getArgOperand(1));
    const auto* address = dyn_cast<llvm::GEPOperator>(pointer);
    if (!address) return {};
    const auto [variable, offset] = place_in_variable(address->getPointerOperand());
    return {variable, variable ? translate_address(*address, offset) : 0};
}

TermId TermBuilder::translate_address(const llvm::GEPOperator& address, TermId base) {
    const unsigned bits = layout_.getIndexTypeSizeInBits(address.getType());
    llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> scaled;
    llvm::APInt fixed(bits, 0);
    if (!address.collectOffset(layout_, bits, scaled, fixed)) return unknown(64);
    TermId sum = binary(TermOp::add, base, constant(fixed.getSExtValue(), 64));
    for (const auto& [index, scale] : scaled) {
        const TermId wide = resized(term(index), 64, TermOp::sign_extend);
        sum = binary(TermOp::add, sum, binary(TermOp::multiply, wide, constant(scale.getSExtValue(), 64)));
    }
    return sum;
}

TermId TermBuilder::translate_comparison(const llvm::ICmpInst& comparison) {
    TermId left = term(comparison.getOperand(0)), right = term(comparison.getOperand(1));
    const llvm::CmpInst::Predicate predicate = comparison.getPredicate();
    if (comparison.isEquality()) {
        const TermId same = binary(TermOp::equal, left, right);
        return predicate == llvm::CmpInst::ICMP_EQ ? same : negation(same);
    }
    if (llvm::ICmpInst::isGT(predicate) || llvm::ICmpInst::isLE(predicate)) std::swap(left, right);
    const TermId less = binary(comparison.isSigned() ? TermOp::signed_less : TermOp::unsigned_less, left, right);
    return comparison.isStrictPredicate() ? less : negation(less);
}

TermId TermBuilder::translate_call(const llvm::CallInst& call) {
    if (!call.getCalledFunction()) return unknown(bits_of(&call));
    llvm::StringRef name = call.getCalledFunction()->getName();
    if (name == index_marker) return add({TermOp::index, 32, constant_operand(call, 0)});
    if (name == site_marker) return term(call.getArgOperand(1));
    if (const std::optional<TermOp> op = extremum_op(name))
        return binary(*op, term(call.getArgOperand(0)), term(call.getArgOperand(1)));
    if (name == "__nv_mul24" || name == "__nv_umul24") {
        const auto low_bits = [&](unsigned number) {
            const TermOp extension = name == "__nv_mul24" ? TermOp::sign_extend : TermOp::zero_extend;
            return resized(resized(term(call.getArgOperand(number)), 24, extension), 32, extension);
        };
        const TermId left = low_bits(0);
        return binary(TermOp::multiply, left, low_bits(1));
    }
    if (name == "__nv_abs" || name == "__nv_llabs" || name.starts_with("llvm.abs.")) {
        const TermId operand = term(call.getArgOperand(0));
        return binary(TermOp::signed_max, operand, binary(TermOp::subtract, constant(0, bits_of(&call)), operand));
    }
    if (name.consume_front("llvm.nvvm.read.ptx.sreg.")) {
        // A kernel that reads these keeps its launch shape, so they equal the body's own indices.
        if (name == "warpsize") return constant(32, 32);
        const std::array<llvm::StringRef, 4> registers{"tid", "ctaid", "ntid", "nctaid"};
        const auto* found = llvm::find(registers, name.drop_back(2));
        if (found != registers.end() && name.back() >= 'x') {
            return add({TermOp::index, 32, (found - registers.begin()) * 3 + (name.back() - 'x')});
        }
    }
    return unknown(bits_of(&call));
}

TermId TermBuilder::translate_phi(const llvm::PHINode& phi) {
    const llvm::BasicBlock* block = phi.getParent();
    const llvm::Loop* loop = loops_.getLoopFor(block);
    const unsigned bits = bits_of(&phi);
    if (is_irreducible_) return unknown(bits);
    if (loop && loop->getHeader() == block) return translate_counter(phi, *loop);

    if (const llvm::Loop* left = loops_.getLoopFor(phi.getIncomingBlock(0));
        phi.getNumIncomingValues() == 1 && left && left->getParentLoop() == loop) {
        const TermId inside = term(phi.getIncomingValue(0));
        return add({TermOp::last_value, static_cast<uint16_t>(bits), left->getHeader()->getNumber(), 0, {inside}});
    }

    const llvm::BasicBlock* parent = parent_of(block);
    if (loops_.getLoopFor(parent) != loop) return unknown(bits);
    std::optional<TermId> chosen;
    for (unsigned i = 0; i < phi.getNumIncomingValues(); ++i) {
        const llvm::BasicBlock* from = phi.getIncomingBlock(i);
        if (loops_.getLoopFor(from) != loop) return unknown(bits);
        const TermId taken = binary(TermOp::bit_and, condition_from(parent, from), edge_condition(from, block));
        const TermId value = term(phi.getIncomingValue(i));
        chosen = chosen ? selection(taken, value, *chosen) : value;
    }
    return *chosen;
}

TermId TermBuilder::translate_counter(const llvm::PHINode& phi, const llvm::Loop& loop) {
    const llvm::BasicBlock *entry = loop.getLoopPredecessor(), *latch = loop.getLoopLatch();
    const std::optional<TermId> step =
        entry && latch ? step_of(phi, phi.getIncomingValueForBlock(latch), loop) : std::nullopt;
    if (!step) return unknown(bits_of(&phi));
    const TermId start = term(phi.getIncomingValueForBlock(entry));
    const TermId counter = add({TermOp::induction,
                                terms_[start].bits,
                                loop.getHeader()->getNumber(),
                                condition(loop.getHeader()),
                                {start, *step, always_}});
    counters_.emplace_back(counter, &phi);
    return counter;
}

/// What is added to the counter to give `next`, if that is the same on every trip.
std::optional<TermId> TermBuilder::step_of(const llvm::PHINode& phi, const llvm::Value* next, const llvm::Loop& loop) {
    const unsigned bits = bits_of(&phi);
    if (next == &phi) return constant(0, bits);
    const auto* operation = dyn_cast<Instruction>(next);
    if (!operation || !loop.contains(operation) || bits_of(next) < bits || bits_of(next) > 64) return std::nullopt;
    if (isa<llvm::TruncInst, llvm::SExtInst, llvm::ZExtInst>(operation))
        return step_of(phi, operation->getOperand(0), loop);

    if (const auto* address = dyn_cast<llvm::GetElementPtrInst>(operation)) {
        const std::optional<TermId> inner = step_of(phi, address->getPointerOperand(), loop);
        if (!inner || address->getNumIndices() != 1 || !loop.isLoopInvariant(address->getOperand(1)))
            return std::nullopt;
        const TermId scale = constant(layout_.getTypeAllocSize(address->getSourceElementType()), 64);
        const TermId index = resized(term(address->getOperand(1)), 64, TermOp::sign_extend);
        return binary(TermOp::add, *inner, binary(TermOp::multiply, index, scale));
    }
    const bool adds = operation->getOpcode() == Instruction::Add;
    if (!adds && operation->getOpcode() != Instruction::Sub) return std::nullopt;
    const unsigned varying = adds && loop.isLoopInvariant(operation->getOperand(0)) ? 1 : 0;
    const llvm::Value* amount = operation->getOperand(1 - varying);
    const std::optional<TermId> inner =
        loop.isLoopInvariant(amount) ? step_of(phi, operation->getOperand(varying), loop) : std::nullopt;
    if (!inner) return std::nullopt;
    return binary(adds ? TermOp::add : TermOp::subtract, *inner, resized(term(amount), bits, TermOp::zero_extend));
}

/// The immediate dominator, or the header of the loops that end there: nothing in a loop is looked at from outside.
const llvm::BasicBlock* TermBuilder::parent_of(const llvm::BasicBlock* block) const {
    const llvm::BasicBlock* parent = dominators_.getNode(block)->getIDom()->getBlock();
    for (const llvm::Loop* loop = loops_.getLoopFor(parent); loop && !loop->contains(block);
         loop = loop->getParentLoop()) {
        parent = loop->getHeader();
    }
    return parent;
}

TermId TermBuilder::edge_condition(const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
    if (from->getUniqueSuccessor()) return always_;
    if (const auto* branch = dyn_cast<llvm::BranchInst>(from->getTerminator())) {
        const TermId truth = term(branch->getCondition());
        return branch->getSuccessor(0) == to ? truth : negation(truth);
    }
    const auto* choice = dyn_cast<llvm::SwitchInst>(from->getTerminator());
    if (!choice || bits_of(choice->getCondition()) > 64) return unknown(1);
    const bool is_default = choice->getDefaultDest() == to;
    TermId any = constant(0, 1);
    for (const auto& option : choice->cases()) {
        if ((option.getCaseSuccessor() == to) == is_default) continue;
        any = binary(TermOp::bit_or, any,
                     binary(TermOp::equal, term(choice->getCondition()), term(option.getCaseValue())));
    }
    return is_default ? negation(any) : any;
}

TermId TermBuilder::condition_from(const llvm::BasicBlock* dominator, const llvm::BasicBlock* block) {
    llvm::SmallVector<const llvm::BasicBlock*> path;
    for (; block != dominator && !conditions_from_.contains({dominator, block}); block = parent_of(block)) {
        if (block->isEntryBlock()) return unknown(1);
        path.push_back(block);
    }
    TermId all = block == dominator ? always_ : conditions_from_.at({dominator, block});
    for (const llvm::BasicBlock* step : llvm::reverse(path)) {
        all = binary(TermOp::bit_and, all, condition_from_parent(step));
        conditions_from_[{dominator, step}] = all;
    }
    return all;
}

/// When a thread that has reached the block's parent goes on to reach the block.
TermId TermBuilder::condition_from_parent(const llvm::BasicBlock* block) {
    if (const auto known = conditions_from_parent_.find(block); known != conditions_from_parent_.end())
        return known->second;
    const llvm::BasicBlock* parent = parent_of(block);
    const llvm::Loop* loop = loops_.getLoopFor(parent);
    const bool stays_in_loop = !loop || loop->contains(block);
    std::optional<TermId> any;
    if (!is_irreducible_ && ((!loop && post_dominators_.dominates(block, parent)) ||
                             (!stays_in_loop && loop->getUniqueExitBlock() == block))) {
        any = always_;
    } else if (is_irreducible_ || !stays_in_loop) {
        any = unknown(1);
    } else {
        for (const llvm::BasicBlock* from : llvm::predecessors(block)) {
            if (dominators_.dominates(block, from)) continue;
            const bool leaves_loop = loops_.getLoopFor(from) != loop;
            const TermId taken =
                leaves_loop ? unknown(1)
                            : binary(TermOp::bit_and, condition_from(parent, from), edge_condition(from, block));
            any = any ? binary(TermOp::bit_or, *any, taken) : taken;
        }
    }
    return conditions_from_parent_[block] = *any;
}

TermId TermBuilder::condition(const llvm::BasicBlock* block) {
    return condition_from(&block->getParent()->getEntryBlock(), block);
}

TermId TermBuilder::condition(const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
    return binary(TermOp::bit_and, condition(from), edge_condition(from, to));
}

Provenance TermBuilder::provenance(const llvm::Value* pointer, bool is_handle) const {
    Provenance result;
    bool has_root = false;
    llvm::SmallPtrSet<const llvm::Value*, 16> seen;
    llvm::SmallVector<const llvm::Value*> pending{pointer};
    const auto add_argument = [&](const ArgumentBytes& bytes) {
        has_root = true;
        if (!llvm::is_contained(result.arguments, bytes)) result.arguments.push_back(bytes);
    };
    while (!pending.empty()) {
        const llvm::Value* value = pending.pop_back_val();
        if (!seen.insert(value).second) continue;
        const auto* load = dyn_cast<llvm::LoadInst>(value);
        if (is_in_shared_memory(*value) || isa<llvm::AllocaInst>(value) || as_marker(value, argument_marker)) {
            has_root = result.may_be_private = true;
        } else if (const auto* variable = dyn_cast<llvm::GlobalVariable>(value)) {
            const auto named = names_.find(variable);
            has_root = true;
            if (named != names_.end())
                result.variables.push_back(named->second);
            else if (variable->isConstant() && !variable->isExternallyInitialized())
                result.may_be_private = true;
            else
                result.variables.push_back(variable->getName().str());
        } else if (isa<llvm::ConstantData>(value) || as_marker(value, index_marker)) {
            has_root |= value->getType()->isPointerTy();
        } else if (const llvm::CallInst* site = as_marker(value, site_marker)) {
            pending.push_back(site->getArgOperand(1));
        } else if (const auto* address = dyn_cast<llvm::GEPOperator>(value)) {
            pending.push_back(address->getPointerOperand());
        } else if (const auto* choice = dyn_cast<llvm::SelectInst>(value)) {
            pending.append({choice->getTrueValue(), choice->getFalseValue()});
        } else if (isa<llvm::PHINode, llvm::CastInst, llvm::BinaryOperator, llvm::FreezeInst, llvm::ConstantExpr>(
                       value)) {
            llvm::append_range(pending, llvm::cast<llvm::User>(value)->operand_values());
        } else if (const auto bytes = load ? argument_at(load->getPointerOperand(), bits_of(load) / 8) : std::nullopt) {
            add_argument(*bytes);
        } else if (const std::optional<KeptPointers> kept = load ? kept_pointers(*load, is_handle) : std::nullopt) {
            llvm::append_range(pending, kept->values);
            std::ranges::for_each(kept->arguments, add_argument);
        } else if (is_outside_the_graph(*value)) {
            has_root = true;
            if (!llvm::is_contained(result.variables, outside_memory)) result.variables.emplace_back(outside_memory);
        } else {
            result.is_unknown = true;
        }
    }
    result.is_unknown |= !has_root;
    return result;
}

}  // namespace cgc::kernels
