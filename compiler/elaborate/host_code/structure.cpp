#include "compiler/elaborate/host_code/structure.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/IR/IntrinsicInst.h>

namespace cgc::elaborate::host {

Structure::Structure(const llvm::Function& function) : tree_(const_cast<llvm::Function&>(function)), loops_(tree_) {
    llvm::ReversePostOrderTraversal<const llvm::Function*> order(&function);
    is_irreducible_ = llvm::containsIrreducibleCFG<Block>(order, loops_);
    for (const Block block : llvm::drop_begin(order)) {
        const Block dominator = tree_.getNode(block)->getIDom()->getBlock();
        const llvm::Loop* left = nullptr;
        for (const llvm::Loop* loop = loops_.getLoopFor(dominator); loop && !loop->contains(block);
             loop = loop->getParentLoop())
            left = loop;
        const auto is_other_way = [&](Block from) { return from != dominator && !tree_.dominates(block, from); };
        if (!left && llvm::none_of(predecessors(block), is_other_way)) continue;
        (left ? loop_followers_[left->getHeader()] : followers_[dominator]).push_back(block);
        deferred_.insert(block);
    }
    for (const llvm::BasicBlock& block : function) {
        for (const llvm::Instruction& step : block) reads_variable_arguments_ |= llvm::isa<llvm::VAStartInst>(step);
        if (llvm::isa<llvm::ReturnInst>(block.getTerminator()))
            returning_.insert_range(llvm::inverse_depth_first(&block));
    }
}

bool Structure::is_deferred(Block from, Block to) const {
    return deferred_.contains(to) || (starts_loop(to) && loops_.getLoopFor(to)->contains(from));
}

llvm::ArrayRef<Structure::Block> Structure::find(const Lists& lists, Block block) {
    const auto found = lists.find(block);
    return found == lists.end() ? llvm::ArrayRef<Block>() : found->second;
}

}  // namespace cgc::elaborate::host
