#include "compiler/kernels/effects/kept_pointers.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include <numeric>

#include "compiler/kernels/effects/term_builder.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::isa;
using llvm::Value;

constexpr int64_t pointer_bytes = 8;

/// The offsets from `begin` up to `end` that differ from `start` by a multiple of `stride`; or `start`, if that is 0.
struct Place {
    static constexpr int64_t far = int64_t{1} << 40;

    const Value* object = nullptr;
    int64_t start = 0;
    int64_t stride = 0;
    int64_t begin = -far;
    int64_t end = far;

    int64_t lowest() const { return stride == 0 ? start : begin; }
    int64_t limit(int64_t size) const { return stride == 0 ? start + size : end; }
};

/// An index keeps within the outermost array that it is in.
Place place_of(const Value* pointer, const llvm::DataLayout& layout) {
    if (const llvm::CallInst* site = as_marker(pointer, site_marker)) return place_of(site->getArgOperand(1), layout);
    if (const auto* cast = dyn_cast<llvm::AddrSpaceCastOperator>(pointer))
        return place_of(cast->getPointerOperand(), layout);
    const auto* address = dyn_cast<llvm::GEPOperator>(pointer);
    if (!address) return {pointer};
    Place place = place_of(address->getPointerOperand(), layout);
    llvm::Type* outer = nullptr;
    for (auto step = llvm::gep_type_begin(address); step != llvm::gep_type_end(address); ++step) {
        if (llvm::isa_and_present<llvm::ArrayType>(outer) && outer->getArrayNumElements() > 1 && place.stride == 0 &&
            place.end == Place::far) {
            place.begin = place.start;
            place.end = place.start + static_cast<int64_t>(layout.getTypeAllocSize(outer));
        }
        const auto* index = dyn_cast<llvm::ConstantInt>(step.getOperand());
        if (step.isStruct())
            place.start += layout.getStructLayout(step.getStructType())->getElementOffset(index->getZExtValue());
        else if (index)
            place.start += index->getSExtValue() * static_cast<int64_t>(step.getSequentialElementStride(layout));
        else
            place.stride = std::gcd(place.stride, static_cast<int64_t>(step.getSequentialElementStride(layout)));
        outer = step.getIndexedType();
    }
    return place;
}

class KeptPointerFinder {
public:
    KeptPointerFinder(const llvm::Function& function, bool is_handle)
        : function_(function), layout_(function.getDataLayout()), is_handle_(is_handle) {}

    bool is_wanted(const Value& value) const {
        return is_handle_ ? value.getType()->isIntegerTy(64) : value.getType()->isPointerTy();
    }

    bool add(const Place& read) {
        constexpr int most_copies = 16;
        if (const llvm::CallInst* parameter = as_marker(read.object, argument_marker))
            return add_argument(constant_operand(*parameter, 0), read);
        const auto* variable = dyn_cast<llvm::GlobalVariable>(read.object);
        // All extern shared arrays are one.
        const bool is_own = variable ? variable->getAddressSpace() == shared_address_space && !variable->isDeclaration()
                                     : isa<llvm::AllocaInst>(read.object);
        if (!is_own || ++copies_ > most_copies) return false;

        llvm::SmallPtrSet<const Value*, 16> seen;
        for (llvm::SmallVector<const Value*> pending{read.object}; !pending.empty();) {
            for (const llvm::Use& use : pending.pop_back_val()->uses()) {
                const llvm::User* user = use.getUser();
                const auto* instruction = dyn_cast<llvm::Instruction>(user);
                if (instruction && instruction->getFunction() != &function_) continue;
                if (isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator, llvm::PHINode, llvm::SelectInst>(user) ||
                    as_marker(user, site_marker)) {
                    if (seen.insert(user).second) pending.push_back(user);
                } else if (!instruction || !add_written(*instruction, use, read)) {
                    return false;
                }
            }
        }
        return true;
    }

    KeptPointers found;

private:
    bool add_argument(uint32_t argument, const Place& read) {
        constexpr int64_t most_bytes = 32 << 10;
        const int64_t step = read.stride == 0 ? pointer_bytes : read.stride;
        const int64_t first = read.lowest() + (read.start - read.lowest()) % step, limit = read.limit(pointer_bytes);
        if (first < 0 || limit > most_bytes) return false;
        for (int64_t offset = first; offset < limit; offset += step)
            found.arguments.push_back({argument, static_cast<uint32_t>(offset), pointer_bytes});
        return true;
    }

    static bool overlap(const Place& read, const Place& write, int64_t size) {
        if (read.lowest() >= write.limit(size) || write.lowest() >= read.limit(pointer_bytes)) return false;
        const int64_t period = std::gcd(read.stride, write.stride);
        if (period == 0) return true;
        const int64_t gap = ((read.start - write.start) % period + period) % period;
        return gap < size || period - gap < pointer_bytes;
    }

    /// False if the instruction lets the address out of sight, or may write what can't be followed.
    bool add_written(const llvm::Instruction& user, const llvm::Use& use, const Place& read) {
        const auto* store = dyn_cast<llvm::StoreInst>(&user);
        const auto* bulk = dyn_cast<llvm::MemIntrinsic>(&user);
        if (!store && !bulk) return isa<llvm::LoadInst, llvm::ICmpInst>(user) || user.isLifetimeStartOrEnd();
        if (store && use.getOperandNo() == 0) return false;
        if (bulk && use.getOperandNo() != 0) return true;

        const auto* length = bulk ? dyn_cast<llvm::ConstantInt>(bulk->getLength()) : nullptr;
        const Place write = place_of(use.get(), layout_);
        if (write.object != read.object || (bulk && !length)) return false;
        const int64_t size =
            store ? static_cast<int64_t>(layout_.getTypeStoreSize(store->getAccessType())) : length->getSExtValue();
        if (!overlap(read, write, size)) return true;
        if (const auto* copy = dyn_cast<llvm::MemTransferInst>(&user)) {
            const Place source = place_of(copy->getRawSource(), layout_);
            const int64_t shift = source.start - write.start;
            return write.stride == 0 && source.stride == 0 && write.start <= read.lowest() &&
                   read.limit(pointer_bytes) <= write.start + size &&
                   add({source.object, read.start + shift, read.stride, read.begin + shift, read.end + shift});
        }
        const Value* value = store ? store->getValueOperand() : bulk->getArgOperand(1);
        if (isa<llvm::Constant>(value) && llvm::cast<llvm::Constant>(value)->isNullValue()) return true;
        found.values.push_back(value);
        return store && is_wanted(*value) &&
               ((read.start - write.start) | read.stride | write.stride) % pointer_bytes == 0;
    }

    const llvm::Function& function_;
    const llvm::DataLayout& layout_;
    bool is_handle_;
    int copies_ = 0;
};

}  // namespace

llvm::SmallVector<const Value*> objects_of(const Value* pointer) {
    llvm::SmallVector<const Value*> objects, pending;
    llvm::SmallPtrSet<const Value*, 8> seen;
    for (llvm::getUnderlyingObjects(pointer, pending, nullptr, 0); !pending.empty();) {
        const Value* object = pending.pop_back_val();
        if (!seen.insert(object).second) continue;
        if (const llvm::CallInst* site = as_marker(object, site_marker))
            llvm::getUnderlyingObjects(site->getArgOperand(1), pending, nullptr, 0);
        else
            objects.push_back(object);
    }
    return objects;
}

std::optional<KeptPointers> kept_pointers(const llvm::LoadInst& load, bool is_handle) {
    KeptPointerFinder finder(*load.getFunction(), is_handle);
    if (!finder.is_wanted(load) || !finder.add(place_of(load.getPointerOperand(), load.getDataLayout())))
        return std::nullopt;
    return std::move(finder.found);
}

}  // namespace cgc::kernels
