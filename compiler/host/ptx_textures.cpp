// The fetches that CUDA allows from linear and pitched memory.
#include "compiler/host/ptx.hpp"

namespace cgc::host {

std::optional<Values> emit_texture(const PtxInstruction& instruction) {
    if (!llvm::is_contained({"tex", "tld4", "txq", "suld", "sust", "sured", "suq"}, instruction.name)) return {};
    if (instruction.name.starts_with("su")) throw Unsupported{"code that uses surfaces"};
    if (instruction.name == "txq") instruction.refuse();
    const bool is_linear = instruction.has("1d") && !instruction.type(1).is_float();
    if (instruction.name == "tld4" || !(is_linear || instruction.has("2d")))
        throw Unsupported{"a texture fetch that needs a CUDA array"};

    // These textures have one level, so a level of detail and gradients change nothing.
    const unsigned dimensions = is_linear ? 1 : 2;
    const unsigned ignored = instruction.has("level") ? 1 : instruction.has("grad") ? 2 * dimensions : 0;
    if (instruction.inputs.size() != 1 + dimensions + ignored || instruction.type(0).width != 32 ||
        instruction.type(1).is_float() == is_linear)
        instruction.refuse();

    Builder& b = instruction.builder;
    llvm::BasicBlock& entry = b.GetInsertBlock()->getParent()->getEntryBlock();
    constexpr unsigned channels = 4;
    llvm::Value* texel = Builder(&entry, entry.begin()).CreateAlloca(llvm::ArrayType::get(b.getInt32Ty(), channels));
    call_machine(b, "sample",
                 {instruction.input(0, {PtxType::bits, 64}), b.getInt32(dimensions), instruction.word(1),
                  is_linear ? b.getInt32(0) : instruction.word(2), texel});
    Values results;
    for (unsigned channel = 0; channel < channels; ++channel) {
        llvm::LoadInst* load = b.CreateLoad(b.getInt32Ty(), b.CreateConstGEP1_32(b.getInt32Ty(), texel, channel));
        mark_internal(load);
        results.push_back(load);
    }
    return results;
}

}  // namespace cgc::host
