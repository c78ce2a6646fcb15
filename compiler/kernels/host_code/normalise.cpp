#include "compiler/kernels/host_code/normalise.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopUtils.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

namespace cgc::kernels {
namespace {

using llvm::BasicBlock;

/// The blocks of a `for` or `while` loop's condition, by the names that Clang gives. LLVM's own rotation takes only
/// conditions of one block, which leaves out `a && b`.
llvm::SmallVector<BasicBlock*> test_of(const llvm::Loop& loop, const llvm::DominatorTree& tree,
                                       const llvm::LoopInfo& loops) {
    const auto is_named = [](const BasicBlock* block, const std::string& part) {
        return block->getName().starts_with("for." + part) || block->getName().starts_with("while." + part);
    };
    const auto body = llvm::find_if(loop.blocks(), [&](const BasicBlock* block) {
        const BasicBlock* before = block->getSinglePredecessor();
        return is_named(block, "body") && before && loops.getLoopFor(before) == &loop && loop.isLoopExiting(before);
    });
    if (!is_named(loop.getHeader(), "cond") || body == loop.block_end()) return {};
    llvm::SmallVector<BasicBlock*> test;
    for (BasicBlock* block : loop.blocks()) {
        if (tree.dominates(*body, block)) continue;
        if (loops.getLoopFor(block) != &loop || loop.isLoopLatch(block)) return {};
        test.push_back(block);
    }
    return test;
}

/// Gives the ways into a loop a copy of its test. False if no loop is left to rotate.
bool rotate_a_loop(llvm::Function& function) {
    const llvm::DominatorTree tree(function);
    const llvm::LoopInfo loops(tree);
    for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
        const llvm::SmallVector<BasicBlock*> test = test_of(*loop, tree, loops);
        const auto is_used_outside = [&](const llvm::Instruction& value) {
            return llvm::any_of(value.users(), [&](const llvm::User* user) {
                return !llvm::is_contained(test, llvm::cast<llvm::Instruction>(user)->getParent());
            });
        };
        const auto shares_values = [&](BasicBlock* block) {
            return llvm::any_of(*block, is_used_outside) || llvm::any_of(successors(block), [&](BasicBlock* next) {
                       return !llvm::is_contained(test, next) && !next->phis().empty();
                   });
        };
        if (test.empty() || !loop->getHeader()->phis().empty() || llvm::any_of(test, shares_values)) continue;

        llvm::ValueToValueMapTy copies;
        llvm::SmallVector<BasicBlock*> copied;
        for (BasicBlock* block : test) {
            copied.push_back(llvm::CloneBasicBlock(block, copies, ".first", &function));
            copies[block] = copied.back();
        }
        llvm::remapInstructionsInBlocks(copied, copies);
        BasicBlock* header = loop->getHeader();
        for (BasicBlock* before : llvm::to_vector(predecessors(header))) {
            if (!loop->contains(before)) before->getTerminator()->replaceSuccessorWith(header, copied.front());
        }
        return true;
    }
    return false;
}

}  // namespace

void normalise(llvm::Function& function) {
    for (BasicBlock& block : function) {
        if (llvm::isa<llvm::InvokeInst>(block.getTerminator())) llvm::removeUnwindEdge(&block);
    }
    llvm::removeUnreachableBlocks(function);
    while (rotate_a_loop(function)) continue;

    llvm::DominatorTree tree(function);
    std::vector<llvm::AllocaInst*> variables;
    for (llvm::Instruction& instruction : function.getEntryBlock()) {
        auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
        if (variable && llvm::isAllocaPromotable(variable)) variables.push_back(variable);
    }
    llvm::PromoteMemToReg(variables, tree);
    const llvm::LoopInfo loops(tree);
    for (llvm::Loop* loop : loops) llvm::formLCSSARecursively(*loop, tree, &loops, nullptr);
}

}  // namespace cgc::kernels
