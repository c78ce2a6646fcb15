#include "compiler/kernels/effects/tables.hpp"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DataLayout.h>
#include <llvm/IR/IntrinsicInst.h>

#include <boost/algorithm/string/erase.hpp>

namespace cgc::kernels {

Table read_table(const llvm::GlobalVariable& variable, unsigned bits) {
    constexpr unsigned constant_address_space = 4;
    constexpr uint64_t most_entries = 128;
    if (!variable.hasInitializer() || bits % 8 != 0) return {};
    Table table{.bits = bits};
    // No kernel can write to constant memory.
    if (!variable.isConstant() || variable.isExternallyInitialized()) {
        table.constant_name = boost::erase_all_copy(demangled(variable.getName().str()), "(anonymous namespace)::");
        const bool is_local = variable.getName().starts_with("_ZZ");
        const bool can_be_named = !is_local && table.constant_name.find_first_of("(<.[") == std::string::npos;
        if (variable.getAddressSpace() != constant_address_space || !can_be_named) return {};
    }
    const llvm::DataLayout& layout = variable.getDataLayout();
    const uint64_t size = bits / 8, count = layout.getTypeAllocSize(variable.getValueType()) / size;
    for (uint64_t i = 0; i < count && count <= most_entries; ++i) {
        const auto* entry = llvm::dyn_cast_or_null<llvm::ConstantInt>(llvm::ConstantFoldLoadFromConst(
            const_cast<llvm::Constant*>(variable.getInitializer()), llvm::Type::getIntNTy(variable.getContext(), bits),
            llvm::APInt(64, i * size), layout));
        if (!entry) return {};
        table.entries.push_back(entry->getSExtValue());
    }
    return table;
}

const llvm::GlobalVariable* initialiser_of(const llvm::AllocaInst& local) {
    const llvm::GlobalVariable* source = nullptr;
    for (llvm::SmallVector<const llvm::User*> pending(local.users()); !pending.empty();) {
        const auto* user = llvm::cast<llvm::Instruction>(pending.pop_back_val());
        if (llvm::isa<llvm::GetElementPtrInst, llvm::AddrSpaceCastInst>(user)) {
            llvm::append_range(pending, user->users());
        } else if (const auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(user); copy && !source) {
            const auto* length = llvm::dyn_cast<llvm::ConstantInt>(copy->getLength());
            source = llvm::dyn_cast<llvm::GlobalVariable>(copy->getSource());
            if (!source || !source->isConstant() || source->isExternallyInitialized() || copy->getDest() != &local ||
                !length ||
                local.getAllocationSize(local.getDataLayout()) != llvm::TypeSize::getFixed(length->getZExtValue()))
                return nullptr;
        } else if (!llvm::isa<llvm::LoadInst>(user) && !user->isLifetimeStartOrEnd()) {
            return nullptr;
        }
    }
    return source;
}

}  // namespace cgc::kernels
