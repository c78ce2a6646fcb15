#include "compiler/kernels/effects/compare_copy.hpp"

#include <llvm/ADT/DenseSet.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DataLayout.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler/kernels/effects/term_builder.hpp"
#include "compiler/kernels/import/replacements.hpp"
#include "compiler/kernels/library_files.hpp"

namespace cgc::kernels {
namespace {

using llvm::Constant;
using llvm::dyn_cast;
using llvm::Function;
using llvm::Instruction;
using llvm::isa;
using llvm::Value;

constexpr llvm::StringLiteral site_function = "_Z6cgc_at";

/// The built-in indices are read through functions, and a copy's through its context and `cgc_at`.
bool only_reads_indices(const Function& function) {
    const llvm::StringRef name = function.getName();
    return name.starts_with(site_function) || name.contains("__cuda_builtin_") || name.starts_with("_ZN4dim3") ||
           name.starts_with("_ZNK4dim3");
}

/// A value, or for a fixed place in a variable, that variable and the offset. A site keeps Clang from folding those.
struct Operand {
    const Value* value = nullptr;
    int64_t offset = 0;
};

Operand resolve(const Value* value, const llvm::DataLayout& layout) {
    int64_t total = 0;
    for (const Value* base = value; base->getType()->isPointerTy();) {
        int64_t offset = 0;
        base = llvm::GetPointerBaseWithConstantOffset(base, offset, layout);
        total += offset;
        if (isa<llvm::GlobalVariable>(base)) return {base, total};
        const auto* site = dyn_cast<llvm::CallInst>(base);
        if (!site || !site->getCalledOperand()->getName().starts_with(site_function)) break;
        base = site->getArgOperand(site->arg_size() - 1);
    }
    return {value};
}

bool is_built_in_index(const Value& value) {
    const auto* variable = dyn_cast<llvm::GlobalVariable>(value.stripPointerCasts());
    const auto* type = variable ? dyn_cast<llvm::StructType>(variable->getValueType()) : nullptr;
    return type && type->hasName() && type->getName().contains("__cuda_builtin_");
}

/// Whether the context is among the type's fields, or it is among the context's. A closure may capture it.
bool is_near_context(const llvm::Type* type) {
    const auto* record = dyn_cast<llvm::StructType>(type);
    const llvm::StringRef name = record && record->hasName() ? record->getName() : "";
    return name.starts_with("class.anon") || name.starts_with("struct.cgc_private::") || name == "struct.uint3" ||
           name == "struct.dim3";
}

/// Whether the instruction only moves values about, as those that a copy adds for its context do.
bool is_plumbing(const Instruction& instruction) {
    const llvm::DataLayout& layout = instruction.getDataLayout();
    if (isa<Constant>(resolve(&instruction, layout).value)) return true;
    if (const auto* address = dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
        return is_near_context(address->getSourceElementType());
    }
    if (isa<llvm::ExtractValueInst>(instruction)) return is_near_context(instruction.getOperand(0)->getType());
    if (const auto* call = dyn_cast<llvm::CallInst>(&instruction); call && !isa<llvm::MemCpyInst>(call)) {
        return call->isLifetimeStartOrEnd() ||
               (call->getCalledFunction() && only_reads_indices(*call->getCalledFunction()));
    }
    // Clang keeps flags of one bit for the temporaries of a branch.
    const auto says_something = [&](const Value* operand) {
        operand = resolve(operand, layout).value;
        return isa<Constant>(operand) && !isa<llvm::UndefValue, Function>(operand) && !is_built_in_index(*operand) &&
               !operand->getType()->isIntegerTy(1);
    };
    if (const auto* copy = dyn_cast<llvm::MemCpyInst>(&instruction))
        return !says_something(copy->getRawDest()) && !says_something(copy->getRawSource());
    if (const auto* store = dyn_cast<llvm::StoreInst>(&instruction); store && isa<Function>(store->getValueOperand()))
        return false;
    return isa<llvm::AllocaInst, llvm::BranchInst>(instruction) ||
           (isa<llvm::LoadInst, llvm::StoreInst, llvm::AddrSpaceCastInst>(instruction) &&
            llvm::none_of(instruction.operand_values(), says_something));
}

std::vector<const Instruction*> steps_of(const Function& function) {
    std::vector<const Instruction*> steps;
    for (const Instruction& instruction : llvm::instructions(function)) {
        if (!is_plumbing(instruction)) steps.push_back(&instruction);
    }
    return steps;
}

/// Its message names the function that failed, which is no result.
bool is_failed_assertion(const Instruction& instruction) {
    return as_marker(&instruction, "__assert_fail") || as_marker(&instruction, "__assertfail") ||
           (isa<llvm::CallInst>(instruction) &&
            llvm::cast<llvm::CallInst>(instruction).getCalledOperand()->getName().starts_with("_ZL13__assert_fail"));
}

bool is_replaced(const llvm::DISubprogram& original, const llvm::DISubprogram& copied) {
    const Replacement* replacement = replacement_of(original.getName().split('<').first);
    return replacement && user_file(original).empty() &&
           copied.getName().split('<').first == llvm::StringRef(replacement->name);
}

/// "scale" for "ns::scale(float*)::scale".
std::string short_name(const Value& variable) {
    const std::string name = demangled(variable.getName().str());
    return name.substr(name.rfind(':') + 1);
}

class Comparison {
public:
    explicit Comparison(const llvm::DataLayout& layout) : layout_(layout) {}

    CopyDifference run(const Function& kernel, const Function& copy) && {
        // A list and not recursion, since a chain of calls may be of any length.
        for (pending_.emplace_back(&kernel, &copy); !pending_.empty() && difference_.in_code.empty();) {
            const auto [original, copied] = pending_.pop_back_val();
            if (seen_.insert({original, copied}).second) compare(*original, *copied);
        }
        return std::move(difference_);
    }

private:
    void differ(std::string how) {
        if (difference_.in_code.empty()) difference_.in_code = std::move(how);
    }

    void compare(const Constant& original, const Constant& copied) {
        if (original.getValueID() != copied.getValueID()) return differ("have other constants");
        if (const auto* function = dyn_cast<Function>(&original))
            return compare_functions(*function, llvm::cast<Function>(copied));
        if (const auto* variable = dyn_cast<llvm::GlobalVariable>(&original))
            return compare_variables(*variable, llvm::cast<llvm::GlobalVariable>(copied));
        if (isa<llvm::ConstantData>(original) ? !same_data(original, copied)
                                              : original.getNumOperands() != copied.getNumOperands())
            return differ("have other constants, such as a function's name or a lambda's size");
        for (unsigned i = 0; i < original.getNumOperands(); ++i) pair(original.getOperand(i), copied.getOperand(i));
    }

    /// A local class has another name in the copy, and so do its zeros.
    static bool same_data(const Constant& original, const Constant& copied) {
        return &original == &copied || isa<llvm::ConstantAggregateZero, llvm::UndefValue>(original);
    }

    void pair(const Value* original, const Value* copied) {
        if (is_built_in_index(*original)) return;
        const Operand mine = resolve(original, layout_), theirs = resolve(copied, layout_);
        if (mine.offset != theirs.offset) return differ("use another part of a variable");
        original = mine.value;
        copied = theirs.value;
        if (isa<Constant>(original) && isa<Constant>(copied))
            pending_.emplace_back(llvm::cast<Constant>(original), llvm::cast<Constant>(copied));
        else if (isa<Constant, llvm::InlineAsm>(original) || isa<Constant, llvm::InlineAsm>(copied))
            if (original != copied) differ("have other constants");
    }

    void compare_variables(const llvm::GlobalVariable& original, const llvm::GlobalVariable& copied) {
        if (original.getAddressSpace() == shared_address_space) {
            // It lasts for one launch, so the copy may have its own; but not two for one. All extern ones are one.
            const bool is_only = (shared_copies_.try_emplace(&original, &copied).first->second == &copied &&
                                  shared_originals_.try_emplace(&copied, &original).first->second == &original) ||
                                 (original.isDeclaration() && copied.isDeclaration());
            if (!is_only ||
                layout_.getTypeAllocSize(original.getValueType()) != layout_.getTypeAllocSize(copied.getValueType()))
                differ("have another '" + short_name(original) + "' in shared memory");
            return;
        }
        if (&original == &copied) return;
        if (!original.hasInitializer() || !copied.hasInitializer() || short_name(original) != short_name(copied)) {
            if (!original.hasGlobalUnnamedAddr() || !copied.hasGlobalUnnamedAddr())
                return differ("use another variable than '" + short_name(original) + "'");
        }
        if (!original.isConstant() && difference_.in_statics.empty())
            difference_.in_statics = "have its own static '" + short_name(original) + "'";
        pair(original.getInitializer(), copied.getInitializer());
    }

    void compare_functions(const Function& original, const Function& copied) {
        const llvm::DISubprogram *source = original.getSubprogram(), *copied_source = copied.getSubprogram();
        if (source && copied_source && is_replaced(*source, *copied_source)) return;

        const std::vector<const Instruction*> steps = steps_of(original), copied_steps = steps_of(copied);
        const std::string name = source ? source->getName().str() : demangled(original.getName().str());
        if (&original != &copied && (!source || !copied_source || source->getLine() != copied_source->getLine()))
            return differ("call another function than '" + name + "'");
        if (!std::ranges::equal(steps, copied_steps, same_operation))
            return differ("have other code in '" + name + "'");
        for (size_t i = 0; i < steps.size(); ++i) {
            if (is_failed_assertion(*steps[i])) continue;
            // From the last, since a call in the copy may pass the context first.
            for (const auto [mine, theirs] :
                 llvm::zip(llvm::reverse(steps[i]->operands()), llvm::reverse(copied_steps[i]->operands())))
                pair(mine, theirs);
        }
    }

    static bool same_operation(const Instruction* original, const Instruction* copied) {
        if (original->getOpcode() != copied->getOpcode()) return false;
        if (const auto* comparison = dyn_cast<llvm::CmpInst>(original))
            return comparison->getPredicate() == llvm::cast<llvm::CmpInst>(copied)->getPredicate();
        return original->getType() == copied->getType() || original->getType()->isAggregateType();
    }

    const llvm::DataLayout& layout_;
    CopyDifference difference_;
    llvm::SmallVector<std::pair<const Constant*, const Constant*>> pending_;
    llvm::DenseSet<std::pair<const Constant*, const Constant*>> seen_;
    llvm::DenseMap<const Value*, const Value*> shared_copies_;
    llvm::DenseMap<const Value*, const Value*> shared_originals_;
};

}  // namespace

CopyDifference compare_copy(const llvm::Function& kernel, const llvm::Function& copy) {
    return Comparison(kernel.getDataLayout()).run(kernel, copy);
}

}  // namespace cgc::kernels
