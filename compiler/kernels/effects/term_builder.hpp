// Turns the values and the control flow of a probe function, with everything inlined, into Terms.
#pragma once

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Operator.h>

#include <map>

#include "compiler/kernels/effects/summary.hpp"

namespace cgc::kernels {

inline constexpr unsigned shared_address_space = 3;

/// The functions through which a probe gives a kernel's body its indices and arguments, and sees its subscripts.
inline constexpr llvm::StringLiteral index_marker = "cgc_index";
inline constexpr llvm::StringLiteral argument_marker = "cgc_argument";
inline constexpr llvm::StringLiteral site_marker = "cgc_site";

/// `value` as a call of that marker, or null.
const llvm::CallInst* as_marker(const llvm::Value* value, llvm::StringRef marker);
uint32_t constant_operand(const llvm::CallInst& call, unsigned number);

using VariableNames = std::map<const llvm::GlobalVariable*, std::string>;

class TermBuilder {
public:
    TermBuilder(llvm::Function& function, const VariableNames& names, Summary& summary);

    TermId term(const llvm::Value* value);
    /// When a thread reaches the block.
    TermId condition(const llvm::BasicBlock* block);
    /// When a thread goes from one block to the other.
    TermId condition(const llvm::BasicBlock* from, const llvm::BasicBlock* to);
    /// When a trip of the loop is followed by another.
    TermId goes_round(const llvm::Loop& loop);
    /// With `is_handle`, of a texture object, which is an integer.
    Provenance provenance(const llvm::Value* pointer, bool is_handle = false) const;
    /// The bytes of a parameter that a load of `size` bytes reads, if that is what it reads.
    std::optional<ArgumentBytes> argument_at(const llvm::Value* pointer, uint32_t size) const;

    /// The branches that may send the threads of a block different ways round one of `blocks`.
    std::vector<Fork> forks_around(const llvm::SmallPtrSetImpl<const llvm::BasicBlock*>& blocks);

    const llvm::LoopInfo& loops() const { return loops_; }
    /// Whether some cycle has several ways in, and so isn't among the loops.
    bool is_irreducible() const { return is_irreducible_; }
    /// Whether an unknown stands for the middle of a long chain of tests.
    bool has_dropped_tests() const { return has_dropped_tests_; }
    /// Of the innermost loop that holds the block.
    int64_t loop_number(const llvm::BasicBlock* block) const;

private:
    TermId add(Term term);
    TermId constant(int64_t value, unsigned bits);
    TermId unknown(unsigned bits);
    TermId binary(TermOp op, TermId left, TermId right);
    /// Adds to a chain of conjunctions or of disjunctions, which it keeps short.
    TermId extended(TermOp op, TermId chain, TermId truth);
    TermId selection(TermId truth, TermId if_true, TermId if_false);
    TermId negation(TermId truth);
    TermId resized(TermId value, unsigned bits, TermOp extension);
    unsigned bits_of(const llvm::Value* value) const;

    TermId translate(const llvm::Value* value);
    TermId translate_address(const llvm::GEPOperator& address, TermId base);
    TermId translate_load(const llvm::LoadInst& load);
    /// The variable that a pointer plainly leads into, or null; and how many bytes into it.
    std::pair<const llvm::GlobalVariable*, TermId> place_in_variable(const llvm::Value* pointer);
    TermId translate_comparison(const llvm::ICmpInst& comparison);
    TermId translate_call(const llvm::CallInst& call);
    TermId translate_phi(const llvm::PHINode& phi);
    TermId translate_counter(const llvm::PHINode& phi, const llvm::Loop& loop);
    std::optional<TermId> step_of(const llvm::PHINode& phi, const llvm::Value* next, const llvm::Loop& loop);
    const llvm::BasicBlock* parent_of(const llvm::BasicBlock* block) const;
    TermId edge_condition(const llvm::BasicBlock* from, const llvm::BasicBlock* to);
    /// When a thread that has reached `dominator` goes on to reach the block.
    TermId condition_from(const llvm::BasicBlock* dominator, const llvm::BasicBlock* block);
    TermId condition_from_parent(const llvm::BasicBlock* block);

    const llvm::DataLayout& layout_;
    const VariableNames& names_;
    std::vector<Term>& terms_;
    std::vector<Table>& tables_;
    llvm::DominatorTree dominators_;
    llvm::PostDominatorTree post_dominators_;
    llvm::LoopInfo loops_;
    bool is_irreducible_ = false;
    bool has_dropped_tests_ = false;
    std::map<std::pair<const llvm::GlobalVariable*, unsigned>, size_t> table_positions_;
    llvm::DenseMap<const llvm::Value*, TermId> values_;
    llvm::DenseMap<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>, TermId> conditions_from_;
    llvm::DenseMap<const llvm::BasicBlock*, TermId> conditions_from_parent_;
    std::vector<std::pair<TermId, const llvm::PHINode*>> counters_;
    TermId always_ = 0;
};

/// Everything that a probe function may do.
Summary read_function(llvm::Function& function, const VariableNames& names);

}  // namespace cgc::kernels
