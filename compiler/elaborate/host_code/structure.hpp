// A function's blocks as a tree, so that they can become nested `if`s and loops with none run twice. A block with one
// way in is run where that way leads to it. Any other *follows* its dominator: it is run afterwards, on the paths that
// have jumped to it. A loop's exits follow the loop.
#pragma once

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

namespace cgc::elaborate::host {

class Structure {
public:
    using Block = const llvm::BasicBlock*;

    explicit Structure(const llvm::Function& function);

    /// Whether a `goto` enters a loop in the middle.
    bool is_irreducible() const { return is_irreducible_; }
    bool reads_variable_arguments() const { return reads_variable_arguments_; }
    bool starts_loop(Block block) const { return loops_.isLoopHeader(block); }
    /// Whether a jump to `to` waits for a later turn, as a follower or as a loop's next trip.
    bool is_deferred(Block from, Block to) const;
    llvm::ArrayRef<Block> followers(Block block) const { return find(followers_, block); }
    llvm::ArrayRef<Block> loop_followers(Block header) const { return find(loop_followers_, header); }
    /// False for a block that leads only to `exit`, `throw` and the like.
    bool can_return(Block block) const { return returning_.contains(block); }

private:
    using Lists = llvm::DenseMap<Block, llvm::SmallVector<Block, 2>>;

    static llvm::ArrayRef<Block> find(const Lists& lists, Block block);

    llvm::DominatorTree tree_;
    llvm::LoopInfo loops_;
    bool is_irreducible_ = false, reads_variable_arguments_ = false;
    Lists followers_, loop_followers_;
    llvm::DenseSet<Block> deferred_, returning_;
};

}  // namespace cgc::elaborate::host
