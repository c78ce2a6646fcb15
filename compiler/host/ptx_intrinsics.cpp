// Gives each NVVM intrinsic the PTX instruction that it stands for.
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Function.h>

#include "compiler/host/ptx.hpp"

namespace cgc::host {
namespace {

using llvm::StringRef;
using llvm::Value;

struct Spelling {
    StringRef intrinsic;
    StringRef ptx;
};

/// The starts of the names that differ from PTX's. The rest of a name is kept, as modifiers.
constexpr Spelling renamed[] = {
    {"fmin", "min"},
    {"fmax", "max"},
    {"fabs", "abs"},
    {"floor", "cvt.rmi"},
    {"ceil", "cvt.rpi"},
    {"trunc", "cvt.rzi"},
    {"round", "cvt.rni"},
    {"saturate", "cvt.sat"},
    {"mulhi", "mul.hi"},
    {"lohi.i2d", "mov.b64"},
    {"flo.s", "bfind"},
    {"flo.u", "bfind"},
    {"idp4a", "dp4a"},
    {"ldu", "ld"},
    {"redux.sync.umin", "redux.sync.min.u32"},
    {"redux.sync.umax", "redux.sync.max.u32"},
    {"redux.sync.min", "redux.sync.min.s32"},
    {"redux.sync.max", "redux.sync.max.s32"},
    {"cp.async.commit.group", "cp.async.commit_group"},
    {"cp.async.wait", "cp.async.wait_group"},
};

/// The names of types in conversions such as "f2ull", and in endings such as "mulhi.ull".
constexpr Spelling type_names[] = {
    {"f", "f32"},   {"d", "f64"},     {"h", "f16"},       {"i", "s32"},         {"ui", "u32"},
    {"ll", "s64"},  {"ull", "u64"},   {"s", "s16"},       {"us", "u16"},        {"ff", "f32"},
    {"f16", "f16"}, {"bf16", "bf16"}, {"f16x2", "f16x2"}, {"bf16x2", "bf16x2"},
};

std::string named_type(StringRef name) {
    for (const Spelling& type : type_names) {
        if (type.intrinsic == name) return "." + type.ptx.str();
    }
    return "";
}

std::string type_of(llvm::Type* type, StringRef integer_kind = "u") {
    llvm::Type* lane = type->getScalarType();
    const StringRef kind = lane->isBFloatTy() ? "bf" : lane->isFloatingPointTy() ? "f" : integer_kind;
    const unsigned width = lane->isPointerTy() ? 64 : lane->getScalarSizeInBits();
    return "." + kind.str() + std::to_string(width) + (type->isVectorTy() ? "x2" : "");
}

/// Empty unless the name is that of a conversion.
std::string conversion_opcode(StringRef name) {
    const auto [head, modifiers] = name.split('.');
    const std::string from = named_type(head.split('2').first);
    const std::string to = named_type(head.split('2').second);
    if (from.empty() || to.empty()) return "";
    const bool to_integer = to[1] == 's' || to[1] == 'u';
    return "cvt." + (to_integer ? modifiers.take_front(2).str() + "i" : modifiers.str()) + to + from;
}

/// Adjusts the arguments where their order or meaning differs.
std::string opcode_for(StringRef name, const llvm::Function& intrinsic, Values& arguments) {
    if (std::string conversion = conversion_opcode(name); !conversion.empty()) return conversion;
    std::string opcode = name.str();
    for (const Spelling& entry : renamed) {
        if (name == entry.intrinsic || name.starts_with(entry.intrinsic.str() + ".")) {
            opcode = entry.ptx.str() + name.drop_front(entry.intrinsic.size()).str();
        }
    }
    const StringRef head = StringRef(opcode).split('.').first;
    // Intrinsics take the member mask first, and instructions last.
    if (llvm::is_contained({"shfl", "vote", "match"}, head) && name.contains(".sync")) {
        std::rotate(arguments.begin(), arguments.begin() + 1, arguments.end());
    }
    if (head == "atomic") {
        return "atom." + name.split('.').second.split('.').first.str() + type_of(arguments[1]->getType(), "s");
    }
    if (head == "dp4a") return "dp4a." + name.substr(6, 1).str() + "32." + name.take_back().str() + "32";
    if (head == "ld") return "ld" + type_of(intrinsic.getReturnType());
    if (head == "bfind") return "bfind" + type_of(arguments[0]->getType(), name.substr(4, 1));
    if (head == "prmt" || head == "fns" || head == "bmsk") return opcode + ".b32";
    if (head == "mov" || head == "cp" || arguments.empty()) return opcode;

    // The type is in the name's ending, or else is the operand's.
    const auto [stem, ending] = StringRef(opcode).rsplit('.');
    const std::string named = named_type(ending);
    const bool overloaded = ending == "f32" || ending == "f64" || ending.starts_with("v2");
    const std::string type = named.empty() ? type_of(arguments[0]->getType()) : named;
    return (named.empty() && !overloaded ? opcode : stem.str()) + type + (head == "cvt" ? type : "") +
           (head == "mul24" ? ".lo" : "");
}

}  // namespace

Values translate_intrinsic(Builder& b, const llvm::Function& intrinsic, const Values& arguments) {
    StringRef name = intrinsic.getName().drop_front(StringRef("llvm.nvvm.").size());
    const Unsupported unsupported{"the GPU operation '" + name.str() + "'"};
    if (name.consume_front("read.ptx.sreg.") || name == "is_explicit_cluster") {
        std::string spelled = name.str();
        if (name.starts_with("cluster.") || name.starts_with("lanemask.")) spelled[name.find('.')] = '_';
        if (Value* value = special_register(b, spelled)) return {value};
        throw Unsupported{unsupported};
    }
    if (name == "d2i.lo") return {arguments[0]};
    if (name == "d2i.hi") return {b.CreateLShr(b.CreateBitCast(arguments[0], b.getInt64Ty()), 32)};
    if (name.starts_with("idp2a")) {
        const std::string types = "." + name.substr(6, 1).str() + "32." + name.take_back().str() + "32";
        const auto half = [&](const char* which) {
            return emit(PtxInstruction(b, which + types, {arguments[0], arguments[1], arguments[3]}, 1))[0];
        };
        return {b.CreateSelect(arguments[2], half("dp2a.hi"), half("dp2a.lo"))};
    }

    Values inputs = arguments;
    const std::string opcode = opcode_for(name, intrinsic, inputs);
    llvm::Type* result = intrinsic.getReturnType();
    const size_t outputs = result->isVoidTy() ? 0 : result->isStructTy() ? result->getStructNumElements() : 1;
    if (name.starts_with("cp.async.c") && inputs.size() >= 2) {
        unsigned bytes = 0;
        name.rtrim(".s").rsplit('.').second.getAsInteger(10, bytes);
        inputs.insert(inputs.begin() + 2, b.getInt32(bytes));
    }
    try {
        return emit(PtxInstruction(b, opcode, inputs, outputs));
    } catch (const Unsupported&) {
        throw Unsupported{unsupported};
    }
}

}  // namespace cgc::host
