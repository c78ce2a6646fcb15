#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>

#include "compiler/kernels/effects/term_builder.hpp"

namespace cgc::kernels {

std::vector<Fork> TermBuilder::forks_around(const llvm::SmallPtrSetImpl<const llvm::BasicBlock*>& blocks) {
    std::vector<Fork> forks;
    if (blocks.empty()) return forks;
    llvm::SmallPtrSet<const llvm::Instruction*, 32> varying;
    llvm::SmallVector<const llvm::Instruction*> pending;
    const auto vary = [&](const llvm::Instruction& instruction) {
        if (varying.insert(&instruction).second) pending.push_back(&instruction);
    };
    for (const llvm::Instruction& instruction : llvm::instructions((*blocks.begin())->getParent())) {
        const llvm::CallInst* index = as_marker(&instruction, index_marker);
        const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
        const bool is_same_for_all = (index && constant_operand(*index, 0) >= 3) ||
                                     as_marker(&instruction, argument_marker) ||
                                     (load && argument_at(load->getPointerOperand(), 0));
        if (!is_same_for_all &&
            (instruction.mayReadFromMemory() || llvm::isa<llvm::CallInst, llvm::AllocaInst>(instruction)))
            vary(instruction);
    }

    while (!pending.empty()) {
        const llvm::Instruction* instruction = pending.pop_back_val();
        for (const llvm::User* user : instruction->users()) vary(*llvm::cast<llvm::Instruction>(user));
        if (!instruction->isTerminator()) continue;

        // Threads are apart until the branch's post-dominator, and what they merge on the way differs.
        const llvm::BasicBlock* fork = instruction->getParent();
        const llvm::BasicBlock* join = post_dominators_.getNode(fork)->getIDom()->getBlock();
        llvm::SmallPtrSet<const llvm::BasicBlock*, 16> seen;
        bool parts_threads = false;
        for (llvm::SmallVector<const llvm::BasicBlock*> next(llvm::successors(fork)); !next.empty();) {
            const llvm::BasicBlock* block = next.pop_back_val();
            if (!seen.insert(block).second) continue;
            // A loop's header has one way in and one way round, so threads that parted don't meet there.
            const llvm::Loop* loop = loops_.getLoopFor(block);
            if (!loop || loop->getHeader() != block || !loop->isLoopSimplifyForm()) {
                for (const llvm::PHINode& phi : block->phis()) vary(phi);
            }
            if (block == join) continue;
            parts_threads |= blocks.contains(block);
            llvm::append_range(next, llvm::successors(block));
        }
        const auto* branch = llvm::dyn_cast<llvm::BranchInst>(instruction);
        if (parts_threads) forks.push_back({condition(fork), branch ? term(branch->getCondition()) : unknown(1)});
    }
    return forks;
}

}  // namespace cgc::kernels
