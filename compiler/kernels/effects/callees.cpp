#include "compiler/kernels/effects/callees.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/InlineCost.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/CallPromotionUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/kernels/effects/kept_pointers.hpp"
#include "compiler/kernels/effects/tables.hpp"
#include "compiler/kernels/effects/term_builder.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::isa;
using Callees = llvm::SmallSetVector<llvm::Function*, 4>;

constexpr size_t most_callees = 32;
constexpr llvm::StringLiteral chooses_callee = "cgc.chooses_callee";

bool is_inlinable(const llvm::CallInst& call) {
    llvm::Function* callee = call.getCalledFunction();
    return callee && !callee->isDeclaration() && llvm::isInlineViable(*callee).isSuccess();
}

/// The module holds every kernel that can name the variable, and a marker uses it if the graph does.
bool is_only_loaded(const llvm::Value& pointer) {
    return llvm::all_of(pointer.users(), [](const llvm::User* user) {
        if (isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator, llvm::SelectInst>(user) || as_marker(user, site_marker))
            return is_only_loaded(*user);
        const auto is_list_of_used = [](const llvm::User* owner) { return owner->getName().starts_with("llvm."); };
        return isa<llvm::LoadInst>(user) ||
               (isa<llvm::ConstantArray>(user) && llvm::all_of(user->users(), is_list_of_used));
    });
}

void add_functions_in(const llvm::Constant& data, Callees& callees) {
    if (const auto* function = dyn_cast<llvm::Function>(&data)) callees.insert(const_cast<llvm::Function*>(function));
    if (isa<llvm::GlobalValue>(data)) return;
    for (const llvm::Value* part : data.operand_values()) add_functions_in(*llvm::cast<llvm::Constant>(part), callees);
}

bool add_loaded_functions(const llvm::LoadInst& load, Callees& callees) {
    for (const llvm::Value* object : objects_of(load.getPointerOperand())) {
        const auto* local = dyn_cast<llvm::AllocaInst>(object);
        const llvm::GlobalVariable* table = local ? initialiser_of(*local) : dyn_cast<llvm::GlobalVariable>(object);
        if (!table || !table->hasInitializer() || !(table->isConstant() || is_only_loaded(*table))) return false;
        add_functions_in(*table->getInitializer(), callees);
    }
    return true;
}

/// Empty if they aren't known. A call of null, or of a function of another type, has no meaning.
Callees callees_of(const llvm::CallInst& call) {
    Callees callees;
    for (const llvm::Value* object : objects_of(call.getCalledOperand())) {
        const auto* load = dyn_cast<llvm::LoadInst>(object);
        if (isa<llvm::Function, llvm::ConstantPointerNull, llvm::UndefValue>(object))
            add_functions_in(*llvm::cast<llvm::Constant>(object), callees);
        else if (!load || !add_loaded_functions(*load, callees))
            return {};
    }
    callees.remove_if([&](llvm::Function* callee) { return callee->getFunctionType() != call.getFunctionType(); });
    return callees.size() <= most_callees ? callees : Callees();
}

template <class Predicate>
llvm::SmallVector<llvm::CallInst*> calls_in(llvm::Function& caller, Predicate is_wanted) {
    llvm::SmallVector<llvm::CallInst*> calls;
    for (llvm::Instruction& instruction : llvm::instructions(caller)) {
        if (auto* call = dyn_cast<llvm::CallInst>(&instruction); call && is_wanted(*call)) calls.push_back(call);
    }
    return calls;
}

/// Follows a function that uses no memory but its own, constants, and what its parameters point into.
class RecursionReader {
public:
    bool read(const llvm::Function& function) {
        return !seen_.insert(&function).second ||
               llvm::all_of(llvm::instructions(function), [&](const llvm::Instruction& step) { return read(step); });
    }

    OpaqueEffects effects;

private:
    bool read(const llvm::Instruction& step) {
        if (step.isVolatile() || step.isAtomic()) return false;
        if (const auto* load = dyn_cast<llvm::LoadInst>(&step))
            return note(load->getPointerOperand(), effects.reads_pointers);
        if (const auto* store = dyn_cast<llvm::StoreInst>(&step))
            return !store->getAccessType()->isPtrOrPtrVectorTy() && !store->getAccessType()->isAggregateType() &&
                   note(store->getPointerOperand(), effects.writes_pointers);
        if (const auto* call = dyn_cast<llvm::CallInst>(&step)) return read_call(*call);
        // Nothing may keep or observe an address.
        return isa<llvm::GetElementPtrInst, llvm::PHINode, llvm::SelectInst>(step) ||
               llvm::none_of(step.operand_values(), [](const llvm::Value* operand) {
                   return operand->getType()->isPointerTy() || isa<llvm::ConstantExpr>(operand);
               });
    }

    bool read_call(const llvm::CallInst& call) {
        const llvm::Function* callee = call.getCalledFunction();
        if (!callee) return false;
        if (call.isLifetimeStartOrEnd() || as_marker(&call, site_marker) ||
            callee->getIntrinsicID() == llvm::Intrinsic::fake_use)
            return true;
        if (const auto* copy = dyn_cast<llvm::MemTransferInst>(&call))
            return note(copy->getRawSource(), effects.reads_pointers) &&
                   note(copy->getRawDest(), effects.writes_pointers);
        bool is_passed_on = false;
        const auto can_pass = [&](const llvm::Value* operand) {
            return !operand->getType()->isPointerTy() || (!callee->isDeclaration() && note(operand, is_passed_on));
        };
        if (!llvm::all_of(call.args(), can_pass)) return false;
        return callee->isDeclaration() ? effects_of_call(callee->getName(), callee->doesNotAccessMemory()).is_quiet()
                                       : read(*callee);
    }

    static bool note(const llvm::Value* pointer, bool& is_through_parameter) {
        return llvm::all_of(objects_of(pointer), [&](const llvm::Value* object) {
            const auto* variable = dyn_cast<llvm::GlobalVariable>(object);
            is_through_parameter |= isa<llvm::Argument>(object);
            return variable ? variable->isConstant() && !variable->isExternallyInitialized()
                            : isa<llvm::Argument, llvm::AllocaInst, llvm::ConstantPointerNull>(object);
        });
    }

    llvm::SmallPtrSet<const llvm::Function*, 4> seen_;
};

}  // namespace

OpaqueEffects effects_of_recursion(const llvm::Function& callee) {
    RecursionReader reader;
    return reader.read(callee) ? reader.effects : OpaqueEffects{.is_unknown = true};
}

bool has_hidden_control_flow(const llvm::Function& caller) {
    return caller.hasFnAttribute(chooses_callee) ||
           llvm::any_of(llvm::instructions(caller), [](const llvm::Instruction& instruction) {
               const auto* call = dyn_cast<llvm::CallInst>(&instruction);
               return call && call->getCalledFunction() && !call->getCalledFunction()->isDeclaration();
           });
}

bool has_calls_left(const llvm::Function& caller) {
    return llvm::any_of(llvm::instructions(caller), [](const llvm::Instruction& instruction) {
        const auto* call = dyn_cast<llvm::CallInst>(&instruction);
        return call && (call->isIndirectCall() || is_inlinable(*call));
    });
}

bool inline_known_callees(llvm::Function& caller) {
    constexpr unsigned most_instructions = 10'000;
    unsigned instructions = caller.getInstructionCount();
    for (llvm::CallInst* call : calls_in(caller, std::mem_fn(&llvm::CallInst::isIndirectCall))) {
        const Callees callees = callees_of(*call);
        // Functions that call each other through a table would multiply the code in every round.
        for (const llvm::Function* callee : callees) instructions += callee->getInstructionCount();
        if (callees.empty() || instructions > most_instructions) continue;
        caller.addFnAttr(chooses_callee);
        for (llvm::Function* callee : llvm::drop_end(callees)) llvm::promoteCallWithIfThenElse(*call, callee);
        llvm::promoteCall(*call, callees.back());
    }
    bool has_changed = false;
    for (llvm::CallInst* call : calls_in(caller, is_inlinable)) {
        llvm::InlineFunctionInfo unused;
        has_changed |= llvm::InlineFunction(*call, unused).isSuccess();
    }
    return has_changed;
}

}  // namespace cgc::kernels
