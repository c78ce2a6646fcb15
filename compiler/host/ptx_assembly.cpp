// Parses inline assembly into instructions.
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/InlineAsm.h>

#include <map>

#include "compiler/host/ptx.hpp"

namespace cgc::host {
namespace {

using llvm::StringRef;
using llvm::Value;

std::optional<PtxType> parse_type(StringRef text) {
    PtxType type;
    if (text == "pred") return PtxType{PtxType::bits, 1};
    if (text.consume_back("x2")) type.lanes = 2;
    if (text.consume_front("bf")) {
        type.kind = PtxType::bfloat;
    } else if (text.consume_front("f")) {
        type.kind = PtxType::floating;
    } else if (text.consume_front("s")) {
        type.kind = PtxType::signed_integer;
    } else if (text.consume_front("u")) {
        type.kind = PtxType::unsigned_integer;
    } else if (!text.consume_front("b")) {
        return {};
    }
    if (text.getAsInteger(10, type.width) || !llvm::is_contained({8u, 16u, 32u, 64u}, type.width)) return {};
    return type;
}

bool is_word_character(char c) { return llvm::isAlnum(c) || StringRef("_$%.").contains(c); }

std::vector<StringRef> tokenise(StringRef text) {
    std::vector<StringRef> tokens;
    while (!(text = text.ltrim()).empty()) {
        if (text.starts_with("//") || text.starts_with("/*")) {
            text = text.drop_front(2).split(text[1] == '/' ? "\n" : "*/").second;
            continue;
        }
        size_t end = 0;
        while (end < text.size()) {
            const StringRef rest = text.drop_front(end);
            if (rest.starts_with("${")) {
                end += rest.split('}').first.size() + 1;
            } else if (rest.starts_with("::")) {
                end += 2;
            } else if (is_word_character(rest[0])) {
                ++end;
            } else {
                break;
            }
        }
        tokens.push_back(text.take_front(std::max<size_t>(end, 1)));
        text = text.substr(tokens.back().size());
    }
    return tokens;
}

class Assembly {
public:
    Assembly(Builder& builder, const llvm::InlineAsm& assembly, const Values& arguments)
        : builder_(builder), tokens_(tokenise(assembly.getAsmString())) {
        const auto* argument = arguments.begin();
        for (const auto& constraint : assembly.ParseConstraints()) {
            if (constraint.isIndirect) throw Unsupported{"inline PTX with a memory operand"};
            if (constraint.Type == llvm::InlineAsm::isOutput) {
                operands_.push_back(outputs_.emplace_back(new_register()));
            } else if (constraint.Type == llvm::InlineAsm::isInput) {
                size_t tied = 0;
                if (!StringRef(constraint.Codes[0]).getAsInteger(10, tied)) store(outputs_[tied], *argument);
                operands_.push_back(*argument++);
            }
        }
    }

    Values translate() {
        while (position_ < tokens_.size()) statement();
        for (const auto& [name, block] : labels_) {
            if (!defined_labels_.contains(block)) refuse(name);
        }
        Values results;
        for (Value* output : outputs_) results.push_back(builder_.CreateLoad(builder_.getInt64Ty(), output));
        return results;
    }

private:
    StringRef peek() const { return position_ < tokens_.size() ? tokens_[position_] : ";"; }
    StringRef next() {
        const StringRef token = peek();
        ++position_;
        return token;
    }
    bool accept(StringRef token) {
        if (position_ >= tokens_.size() || peek() != token) return false;
        ++position_;
        return true;
    }
    [[noreturn]] static void refuse(StringRef token) { throw Unsupported{"'" + token.str() + "' in inline PTX"}; }

    llvm::Function* function() const { return builder_.GetInsertBlock()->getParent(); }
    llvm::BasicBlock* new_block() const { return llvm::BasicBlock::Create(builder_.getContext(), "", function()); }

    Value* new_register() const {
        llvm::BasicBlock& entry = function()->getEntryBlock();
        Builder at_entry(&entry, entry.begin());
        Value* slot = at_entry.CreateAlloca(at_entry.getInt64Ty());
        at_entry.CreateStore(at_entry.getInt64(0), slot);
        return slot;
    }
    void store(Value* slot, Value* value) {
        builder_.CreateStore(reinterpret(builder_, value, builder_.getInt64Ty()), slot);
    }

    void statement() {
        if (accept(";")) return;
        if (accept("{")) {
            scopes_.emplace_back();
            return;
        }
        if (scopes_.size() > 1 && accept("}")) {
            scopes_.pop_back();
            return;
        }
        if (peek().starts_with(".reg")) return declaration();
        if (!accept("@")) return instruction();

        llvm::BasicBlock* taken = new_block();
        llvm::BasicBlock* after = new_block();
        builder_.CreateCondBr(reinterpret(builder_, value(), builder_.getInt1Ty()), taken, after);
        builder_.SetInsertPoint(taken);
        instruction();
        builder_.CreateBr(after);
        builder_.SetInsertPoint(after);
    }

    void declaration() {
        while (peek().starts_with(".")) next();
        do {
            const std::string name = next().str();
            unsigned count = 0;
            if (accept("<") && (next().getAsInteger(10, count) || count > 4096 || !accept(">"))) refuse(name);
            if (count == 0) scopes_.back()[name] = new_register();
            for (unsigned i = 0; i < count; ++i) scopes_.back()[name + std::to_string(i)] = new_register();
        } while (accept(","));
    }

    llvm::BasicBlock* label(StringRef name) {
        llvm::BasicBlock*& block = labels_[name];
        if (!block) block = new_block();
        return block;
    }

    void instruction() {
        const StringRef opcode = next();
        if (accept(":")) {
            if (!defined_labels_.insert(label(opcode)).second) refuse(opcode);
            builder_.CreateBr(label(opcode));
            return builder_.SetInsertPoint(label(opcode));
        }
        const StringRef name = opcode.split('.').first;
        if (name == "bra") {
            builder_.CreateBr(label(next()));
            return builder_.SetInsertPoint(new_block());
        }
        const bool is_barrier = (name == "bar" || name == "barrier") && !opcode.contains(".red");
        std::vector<Value*> outputs;
        if (peek() != ";" && peek() != "[" && !is_barrier && name != "nanosleep" && name != "cp") {
            const bool braces = accept("{");
            do {
                const StringRef token = next();
                outputs.push_back(token == "_" ? new_register() : find(token));
                if (!llvm::isa_and_present<llvm::AllocaInst>(outputs.back())) refuse(opcode);
            } while (accept(braces ? "," : "|"));
            if (braces) accept("}");
            if (peek() == "|") refuse(opcode);
        }
        Values inputs;
        while (peek() != ";") {
            if (accept(",") || accept("{") || accept("}") || accept("]")) continue;
            inputs.push_back(accept("[") ? address() : value());
        }
        const Values results = emit(PtxInstruction(builder_, opcode, inputs, outputs.size()));
        for (size_t i = 0; i < outputs.size(); ++i) store(outputs[i], results[i]);
    }

    /// A register's slot, or an input's value.
    Value* find(StringRef token) const {
        size_t index = 0;
        if (token.starts_with("$") && !token.drop_front().trim("{}").split(':').first.getAsInteger(10, index)) {
            return index < operands_.size() ? operands_[index] : nullptr;
        }
        for (const auto& scope : llvm::reverse(scopes_)) {
            if (Value* slot = scope.lookup(token)) return slot;
        }
        return nullptr;
    }

    Value* address() {
        Value* base = value();
        if (accept("+") || peek() == "-") {
            Value* offset = builder_.CreateSExt(value(), builder_.getInt64Ty());
            base = base->getType()->isPointerTy()
                       ? builder_.CreatePtrAdd(base, offset)
                       : builder_.CreateAdd(reinterpret(builder_, base, offset->getType()), offset);
        }
        // A texture's or a surface's coordinates follow its handle.
        if (peek() != "]" && peek() != ",") refuse(peek());
        return base;
    }

    Value* value() {
        if (accept("!")) return builder_.CreateNot(reinterpret(builder_, value(), builder_.getInt1Ty()));
        const bool negative = accept("-");
        StringRef token = next();
        if (llvm::isDigit(token[0])) return literal(token, negative);
        if (negative) refuse("-");
        if (Value* found = find(token)) {
            return llvm::isa<llvm::AllocaInst>(found) ? builder_.CreateLoad(builder_.getInt64Ty(), found) : found;
        }
        if (Value* special = special_register(builder_, token.ltrim('%'))) return special;
        refuse(token);
    }

    Value* literal(StringRef token, bool negative) {
        uint64_t bits = 0;
        double real = 0;
        if (token.starts_with_insensitive("0f") && !token.drop_front(2).getAsInteger(16, bits)) {
            return llvm::ConstantFP::get(builder_.getFloatTy(),
                                         llvm::bit_cast<float>(static_cast<uint32_t>(bits)) * (negative ? -1 : 1));
        }
        if (token.starts_with_insensitive("0d") && !token.drop_front(2).getAsInteger(16, bits)) {
            real = llvm::bit_cast<double>(bits);
        } else if (!token.rtrim('U').getAsInteger(0, bits)) {
            return builder_.getInt64(negative ? 0 - bits : bits);
        } else if (token.getAsDouble(real)) {
            refuse(token);
        }
        return llvm::ConstantFP::get(builder_.getDoubleTy(), negative ? -real : real);
    }

    Builder& builder_;
    std::vector<StringRef> tokens_;
    size_t position_ = 0;
    std::vector<Value*> operands_;
    std::vector<Value*> outputs_;
    std::vector<llvm::StringMap<Value*>> scopes_{1};
    std::map<StringRef, llvm::BasicBlock*> labels_;
    llvm::SmallPtrSet<llvm::BasicBlock*, 4> defined_labels_;
};

}  // namespace

PtxInstruction::PtxInstruction(Builder& builder, StringRef opcode, Values inputs, size_t output_count)
    : builder(builder), opcode(opcode), inputs(std::move(inputs)), output_count(output_count) {
    opcode.split(modifiers, '.');
    name = modifiers.front();
    modifiers.erase(modifiers.begin());
    for (StringRef& modifier : modifiers) {
        modifier = modifier.split("::").first;
        if (const auto type = parse_type(modifier)) types.push_back(*type);
    }
}

std::optional<size_t> PtxInstruction::which(std::initializer_list<StringRef> choices) const {
    const auto* found = llvm::find_if(choices, [&](StringRef choice) { return has(choice); });
    if (found == choices.end()) return {};
    return found - choices.begin();
}

Rounding PtxInstruction::rounding() const {
    return static_cast<Rounding>(which({"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"}).value_or(0) % 4);
}

PtxType PtxInstruction::type(size_t index) const {
    if (index >= types.size()) refuse();
    return types[index];
}

Value* PtxInstruction::raw_input(size_t index) const {
    if (index >= inputs.size()) refuse();
    return inputs[index];
}

Value* PtxInstruction::input(size_t index, PtxType type) const {
    Value* value = raw_input(index);
    // A floating-point literal takes the instruction's type.
    if (llvm::isa<llvm::ConstantFP>(value) && type.kind == PtxType::floating && type.width >= 32) {
        value = builder.CreateFPCast(value, type.width == 32 ? builder.getFloatTy() : builder.getDoubleTy());
    }
    return reinterpret(builder, value, builder.getIntNTy(type.width * type.lanes));
}

void PtxInstruction::refuse() const { throw Unsupported{"the PTX instruction '" + opcode.str() + "'"}; }

Value* reinterpret(Builder& builder, Value* value, llvm::Type* type) {
    if (value->getType() == type) return value;
    const auto integer = [&](llvm::Type* other) {
        return builder.getIntNTy(other->isPointerTy() ? 64 : other->getPrimitiveSizeInBits().getFixedValue());
    };
    value = builder.CreateBitOrPointerCast(value, integer(value->getType()));
    return builder.CreateBitOrPointerCast(builder.CreateZExtOrTrunc(value, integer(type)), type);
}

Values emit(const PtxInstruction& instruction) {
    for (const auto family : {emit_texture, emit_memory, emit_collective, emit_float, emit_integer}) {
        const auto results = family(instruction);
        if (results && results->size() >= instruction.output_count) return *results;
    }
    instruction.refuse();
}

Values translate_assembly(Builder& builder, const llvm::InlineAsm& assembly, const Values& arguments) {
    return Assembly(builder, assembly, arguments).translate();
}

}  // namespace cgc::host
