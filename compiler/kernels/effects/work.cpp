// If two threads do the same Work with the same operands, and load the same values, they store the same values.
#include "compiler/kernels/effects/work.hpp"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler/kernels/effects/callees.hpp"
#include "compiler/kernels/effects/opaque_code.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::Instruction;
using llvm::isa;

constexpr size_t most_instructions = 2500, most_accesses = 256;
constexpr uint32_t instructions_of_a_division = 10;

bool makes_promise(const Instruction& instruction) { return isa<llvm::UnreachableInst, llvm::AssumeInst>(instruction); }

/// Such as a `memcpy`, whose reach no address tells.
bool takes_a_count(const Instruction& instruction) {
    const auto* call = dyn_cast<llvm::CallInst>(&instruction);
    const auto is_pointer = [](const llvm::Value* operand) { return operand->getType()->isPointerTy(); };
    const auto is_count = [](const llvm::Value* operand) {
        return operand->getType()->isIntegerTy() && !isa<llvm::Constant>(operand);
    };
    return call && llvm::any_of(call->args(), is_pointer) && llvm::any_of(call->args(), is_count);
}

class WorkFinder {
public:
    WorkFinder(TermBuilder& terms, Summary& summary) : terms_(terms), summary_(summary) {}

    void read(const llvm::BasicBlock& block) {
        Work work{terms_.condition(&block), terms_.loop_number(&block)};
        bool has_work = false;
        for (const Instruction& instruction : block) {
            if (is_described(instruction)) continue;
            if (const auto* phi = dyn_cast<llvm::PHINode>(&instruction)) {
                read_phi(*phi);
            } else if (instruction.isTerminator()) {
                read_branch(block);
            } else {
                read_instruction(instruction, work);
                has_work = true;
            }
        }
        if (has_work) summary_.work.push_back(std::move(work));
    }

private:
    bool is_described(const Instruction& instruction) {
        if (instruction.isLifetimeStartOrEnd() || isa<llvm::AllocaInst>(instruction) ||
            as_marker(&instruction, argument_marker))
            return true;
        if (!instruction.getType()->isIntOrPtrTy()) return false;
        const TermId term = terms_.term(&instruction);
        if (isa<llvm::LoadInst>(instruction)) return summary_.terms[term].op == TermOp::argument;
        // A cast that changes nothing has its operand's term.
        return summary_.terms[term].op != TermOp::unknown || as_marker(&instruction, site_marker) ||
               (isa<llvm::CastInst>(instruction) && instruction.getOperand(0)->getType()->isIntOrPtrTy() &&
                terms_.term(instruction.getOperand(0)) == term);
    }

    void use(const llvm::Value* operand, Work& work) {
        if (operand->getType()->isIntOrPtrTy() && !isa<llvm::Constant>(operand))
            work.operands.push_back(terms_.term(operand));
    }

    void read_phi(const llvm::PHINode& phi) {
        for (const llvm::BasicBlock* from : phi.blocks()) {
            Work way_in{terms_.condition(from, phi.getParent()), terms_.loop_number(from)};
            use(phi.getIncomingValueForBlock(from), way_in);
            summary_.work.push_back(std::move(way_in));
        }
    }

    /// The conditions after a loop don't say which way out was taken.
    void read_branch(const llvm::BasicBlock& block) {
        const llvm::Loop* loop = terms_.loops().getLoopFor(&block);
        for (const llvm::BasicBlock* next : llvm::successors(&block)) {
            if (loop && !loop->contains(next))
                summary_.work.push_back({terms_.condition(&block, next), terms_.loop_number(&block)});
        }
    }

    void read_instruction(const Instruction& instruction, Work& work) {
        const bool is_bulk = isa<llvm::MemIntrinsic>(instruction);
        const bool is_access = is_bulk || isa<llvm::LoadInst, llvm::StoreInst>(instruction);
        for (const llvm::Use& operand : instruction.operands()) {
            const unsigned address = isa<llvm::StoreInst>(instruction) ? 1 : 0;
            if (!is_access || (is_bulk ? !operand->getType()->isPointerTy() : operand.getOperandNo() != address))
                use(operand, work);
            else if (!isa<llvm::Function>(operand) && !terms_.provenance(operand).is_visible())
                work.local_addresses.push_back(terms_.term(operand));
        }
        const auto* call = dyn_cast<llvm::CallInst>(&instruction);
        if (call && call->getCalledFunction())
            work.instructions += instructions_inside(call->getCalledFunction()->getName());
        if (!is_access)
            work.instructions += instruction.getOpcode() == Instruction::FDiv ? instructions_of_a_division : 1;
    }

    TermBuilder& terms_;
    Summary& summary_;
};

/// All that a write's operands come from, with every branch and whatever goes into local memory.
void find_sources(const llvm::Function& function, const TermBuilder& terms,
                  std::span<const Instruction* const> accesses, Summary& summary) {
    llvm::SmallVector<const llvm::Value*> common;
    for (const Instruction& instruction : llvm::instructions(function)) {
        const auto* store = dyn_cast<llvm::StoreInst>(&instruction);
        const bool may_write_locally = store ? terms.provenance(store->getPointerOperand()).may_be_private
                                             : instruction.mayWriteToMemory() && !as_marker(&instruction, site_marker);
        if (instruction.isTerminator() || may_write_locally) common.push_back(&instruction);
    }
    for (size_t write = 0; write < accesses.size(); ++write) {
        if (!summary.accesses[write].writes) continue;
        llvm::SmallPtrSet<const llvm::Value*, 32> seen;
        llvm::SmallVector<const llvm::Value*> pending = common;
        for (pending.push_back(accesses[write]); !pending.empty();) {
            const auto* instruction = dyn_cast<Instruction>(pending.pop_back_val());
            if (instruction && seen.insert(instruction).second)
                llvm::append_range(pending, instruction->operand_values());
        }
        for (uint32_t read = 0; read < accesses.size(); ++read) {
            if (summary.accesses[read].reads && seen.contains(accesses[read]))
                summary.accesses[write].sources.push_back(read);
        }
    }
}

}  // namespace

void describe_work(const llvm::Function& function, TermBuilder& terms, std::span<const Instruction* const> accesses,
                   Summary& summary) {
    if (summary.instructions > most_instructions || accesses.size() > most_accesses || terms.is_irreducible() ||
        !summary.why_collective.empty() || llvm::any_of(llvm::instructions(function), makes_promise) ||
        llvm::any_of(llvm::instructions(function), takes_a_count) || has_hidden_control_flow(function))
        return;
    WorkFinder finder(terms, summary);
    for (const llvm::BasicBlock& block : function) finder.read(block);
    find_sources(function, terms, accesses, summary);
    summary.is_traceable = !terms.has_dropped_tests();
}

}  // namespace cgc::kernels
