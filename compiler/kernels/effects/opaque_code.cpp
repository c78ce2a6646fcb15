#include "compiler/kernels/effects/opaque_code.hpp"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>

namespace cgc::kernels {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_any(std::string_view text, Words words) { return std::ranges::find(words, text) != words.end(); }

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

void note_special_register(std::string_view name, OpaqueEffects& effects) {
    if (starts_with_any(name, {"tid", "ntid", "ctaid", "nctaid"})) {
        effects.reads_indices = true;
        effects.reads_block |= contains(name.substr(0, 6), "ctaid");
    } else if (name.starts_with("lane")) {
        effects.is_collective = effects.is_warp_local = effects.reads_indices = true;
    } else if (name.starts_with("envreg")) {
        // These hold the workspace of a cooperative launch.
        effects.synchronises_grid = effects.is_collective = true;
    } else if (starts_with_any(name, {"warpid", "nwarpid", "smid", "nsmid", "gridid", "cluster", "ncluster",
                                      "is_explicit_cluster", "clock", "globaltimer", "dynamic_smem", "total_smem",
                                      "aggr_smem", "reserved_smem", "pm", "current_graph"})) {
        effects.is_collective = effects.talks = effects.reads_indices = effects.reads_block = true;
    }
}

/// The bytes that a PTX load, store or atomic moves, or 0.
unsigned access_size(std::string_view mnemonic) {
    unsigned lanes = 1, bits = 0;
    for (size_t dot = mnemonic.find('.'); dot != std::string_view::npos; dot = mnemonic.find('.', dot + 1)) {
        const std::string_view word = mnemonic.substr(dot + 1, mnemonic.find('.', dot + 1) - dot - 1);
        const size_t digit = word.find_first_of("0123456789");
        if (digit == std::string_view::npos) continue;
        unsigned number = 0;
        std::from_chars(word.data() + digit, word.data() + word.size(), number);
        if (word.substr(0, digit) == "v") lanes = number;
        if (is_any(word.substr(0, digit), {"b", "s", "u", "f", "bf"}))
            bits = word.ends_with("x2") ? 2 * number : number;
    }
    return lanes * bits / 8;
}

/// Notes an access through the instruction's first or second address, which should be `[$N]` or `[$N + offset]`.
void note_address(std::string_view instruction, bool is_second, OpaqueEffects::Operand operand,
                  OpaqueEffects& effects) {
    std::string text(instruction);
    std::erase(text, ' ');
    const size_t open = text.find('[', is_second ? text.find(']') : 0);
    if (open != std::string::npos && text[open + 1] == '$') {
        const auto [end, error] = std::from_chars(text.data() + open + 2, text.data() + text.size(), operand.number);
        if (*end == '+') operand.size = 0;
        if (error == std::errc() && (*end == ']' || *end == (operand.resource == Resource::none ? '+' : ',')))
            return effects.operands.push_back(operand);
    }
    effects.reads_anything |= operand.reads;
    effects.writes_anything |= operand.writes;
}

/// Its name says where to, then where from. A copy may still be in flight afterwards, so it needs its block to itself.
void note_asynchronous_copy(std::string_view mnemonic, std::string_view instruction, OpaqueEffects& effects) {
    constexpr unsigned largest_single_copy = 16;
    effects.is_collective = effects.talks = true;
    effects.is_unknown |= contains(mnemonic, ".tensor");
    const size_t global = mnemonic.find(".global"), shared = mnemonic.find(".shared");
    if (global == std::string_view::npos || shared == std::string_view::npos) return;
    const bool reads = shared < global;
    const unsigned size = contains(mnemonic, ".bulk") ? 0 : largest_single_copy;
    note_address(instruction, reads, {.size = size, .reads = reads, .writes = !reads}, effects);
}

/// Only one of one or two dimensions can be a view of linear memory, and so of a buffer.
void note_texture(std::string_view name, std::string_view instruction, OpaqueEffects& effects) {
    const bool is_array = std::ranges::any_of(Words{".3d", ".cube", ".acube", ".a1d", ".a2d"},
                                              [&](std::string_view shape) { return contains(name, shape); });
    effects.reads_outside |= is_array;
    // CUDA documents `tex1D` and gathers only for CUDA arrays, but nothing stops a program from trying them elsewhere.
    Resource resource = Resource::cuda_array;
    if (name.starts_with("tex.") && contains(name, ".2d.")) resource = Resource::pitched_memory;
    if (contains(name, ".1d.") && name.ends_with(".s32")) resource = Resource::linear_memory;
    if (name.starts_with("txq.")) resource = Resource::none;
    note_address(instruction, false, {.reads = !is_array, .resource = resource}, effects);
}

void note_memory_instruction(std::string_view opcode, std::string_view mnemonic, std::string_view instruction,
                             OpaqueEffects& effects) {
    const bool reads = opcode != "st", writes = opcode != "ld" && opcode != "ldu";
    for (const std::string_view ordering : {".volatile", ".relaxed", ".acq", ".release", ".mmio", ".shared", ".cv"}) {
        effects.is_collective |= contains(mnemonic, ordering);
    }
    effects.is_collective |= opcode == "atom";
    if (contains(mnemonic, ".shared")) return;
    effects.polls |= reads && opcode != "red" && (effects.is_collective || contains(mnemonic, ".cg"));
    if (std::ranges::count(instruction, '[') > 1) effects.is_unknown = true;
    note_address(instruction, false, {.size = access_size(mnemonic), .reads = reads, .writes = writes}, effects);
}

void note_instruction(std::string_view instruction, OpaqueEffects& effects) {
    for (size_t at = instruction.find('%'); at != std::string_view::npos; at = instruction.find('%', at + 1)) {
        note_special_register(instruction.substr(at + 1), effects);
    }
    std::string_view rest = instruction, mnemonic;
    do {  // Skips scopes, predicates and labels.
        rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" {}$()")));
        mnemonic = rest.substr(0, rest.find(' '));
        rest.remove_prefix(mnemonic.size());
    } while (mnemonic.starts_with('@') || mnemonic.ends_with(':'));
    if (mnemonic.empty() || mnemonic.starts_with(".reg") || mnemonic.starts_with(".pragma")) return;

    const std::string_view opcode = mnemonic.substr(0, mnemonic.find('.'));
    if (is_any(opcode,
               {"abs",      "add",    "addc",     "and",   "bfe",      "bfi",       "bfind",     "bmsk",  "bra",
                "brev",     "clz",    "cnot",     "cos",   "cvt",      "cvta",      "div",       "dp2a",  "dp4a",
                "copysign", "ex2",    "fma",      "fns",   "lg2",      "lop3",      "mad",       "madc",  "mad24",
                "max",      "min",    "isspacep", "mov",   "mul",      "mul24",     "neg",       "not",   "or",
                "popc",     "prmt",   "rcp",      "rem",   "prefetch", "rsqrt",     "sad",       "selp",  "set",
                "setp",     "shf",    "shl",      "shr",   "sin",      "slct",      "sqrt",      "sub",   "subc",
                "szext",    "tanh",   "testp",    "xor",   "vabsdiff", "vabsdiff2", "vabsdiff4", "vadd",  "vadd2",
                "vadd4",    "vavrg2", "vavrg4",   "vmad",  "vmax",     "vmax2",     "vmax4",     "vmin",  "vmin2",
                "vmin4",    "vset",   "vset2",    "vset4", "vshl",     "vshr",      "vsub",      "vsub2", "vsub4"})) {
        return;
    }
    // Only a wrapper has programmatic edges, and it waits for them before it does anything else. The others are hints.
    if (is_any(opcode, {"griddepcontrol", "createpolicy", "prefetchu"})) return;
    if (is_any(opcode, {"ld", "ldu", "st", "atom", "red"})) {
        note_memory_instruction(opcode, mnemonic, instruction, effects);
    } else if (is_any(opcode, {"bar", "barrier", "shfl", "vote", "match", "redux", "elect", "mma", "movmatrix"}) ||
               (is_any(opcode, {"ldmatrix", "stmatrix"}) && contains(mnemonic, ".shared"))) {
        effects.is_collective = effects.is_meeting = true;
    } else if (is_any(opcode, {"activemask", "membar", "fence", "nanosleep"})) {
        effects.is_collective = true;
        effects.polls |= opcode != "activemask";
    } else if (mnemonic.starts_with("cp.async.")) {
        note_asynchronous_copy(mnemonic, instruction, effects);
    } else if (opcode == "mbarrier") {
        effects.is_collective = effects.is_meeting = effects.talks = true;
    } else if (is_any(opcode, {"tex", "tld4", "txq"})) {
        note_texture(mnemonic, instruction, effects);
    } else if (is_any(opcode, {"suld", "sust", "sured", "suq"})) {
        note_address(instruction, false, {.resource = Resource::cuda_array}, effects);
        effects.reads_outside = true;
        effects.writes_outside |= opcode == "sust" || opcode == "sured";
        // Like a volatile load.
        effects.is_collective = true;
        effects.polls |= opcode == "suld";
    } else if (opcode == "trap") {
        effects.traps = true;
    } else {
        effects.is_unknown = true;
    }
}

OpaqueEffects effects_of_nvvm(std::string_view name, bool touches_no_memory) {
    OpaqueEffects effects;
    if (constexpr std::string_view prefix = "read.ptx.sreg."; name.starts_with(prefix)) {
        note_special_register(name.substr(prefix.size()), effects);
    } else if (starts_with_any(name, {"bar.", "barrier", "shfl.", "vote.", "match.", "redux.", "elect.", "mma."})) {
        effects.talks = contains(name, "cluster");
        effects.is_collective = effects.is_meeting = true;
    } else if (starts_with_any(name, {"membar.", "fence.", "activemask", "nanosleep"})) {
        effects.is_collective = true;
        effects.polls = name != "activemask";
    } else if (name.starts_with("wmma.")) {
        effects.is_collective = effects.is_meeting = true;
        effects.reads_pointers = contains(name, ".load.");
        effects.writes_pointers = contains(name, ".store.");
    } else if (starts_with_any(name, {"tex.", "tld4.", "txq."})) {
        note_texture(name, "", effects);
    } else if (name.starts_with("mbarrier.") || (name.starts_with("cp.async.") && !contains(name, "bulk"))) {
        effects.is_collective = effects.talks = effects.reads_pointers = true;
        effects.is_meeting = name.starts_with("mbarrier.");
    } else if (starts_with_any(name, {"ldg.", "ldu."})) {
        effects.reads_pointers = true;
    } else if (name.starts_with("atomic.")) {
        effects.is_collective = effects.polls = effects.reads_pointers = effects.writes_pointers = true;
    } else if (!name.starts_with("griddepcontrol.")) {
        effects.is_unknown = !touches_no_memory || starts_with_any(name, {"mapa", "getctarank"});
    }
    return effects;
}

}  // namespace

uint32_t instructions_inside(std::string_view name) {
    if (starts_with_any(name, {"__nv_sin",     "__nv_cos",   "__nv_tan",        "__nv_pow",       "__nv_tgamma",
                               "__nv_lgamma",  "__nv_j0",    "__nv_j1",         "__nv_jn",        "__nv_y0",
                               "__nv_y1",      "__nv_yn",    "__nv_cyl_bessel", "__nv_normcdf",   "__nv_erfinv",
                               "__nv_erfcinv", "__nv_erfcx", "__nv_fmod",       "__nv_remainder", "__nv_remquo"}))
        return 100;
    return starts_with_any(name, {"__nv_exp", "__nv_log", "__nv_erf", "__nv_asin", "__nv_acos", "__nv_atan",
                                  "__nv_cbrt", "__nv_rcbrt", "__nv_hypot", "__nv_rhypot", "__nv_norm", "__nv_rnorm"})
               ? 20
               : 0;
}

OpaqueEffects effects_of_call(std::string_view name, bool touches_no_memory) {
    if (constexpr std::string_view prefix = "llvm.nvvm."; name.starts_with(prefix)) {
        return effects_of_nvvm(name.substr(prefix.size()), touches_no_memory);
    }
    OpaqueEffects effects;
    if (name == "vprintf") {
        effects.prints = true;
    } else if (is_any(name, {"__assertfail", "__assert_fail", "llvm.trap", "llvm.debugtrap"})) {
        effects.traps = true;
    } else if (name == "malloc" || name == "free") {
        // Whether the heap has room depends on which threads run at once.
        effects.is_collective = effects.reads_outside = effects.writes_outside = true;
    } else if (name.starts_with("llvm.")) {
        effects.is_unknown =
            !touches_no_memory && !starts_with_any(name, {"llvm.lifetime.", "llvm.assume", "llvm.dbg.",
                                                          "llvm.experimental.noalias.", "llvm.invariant."});
    } else if (name.starts_with("__nv_") && !starts_with_any(name, {"__nv_atomic", "__nv_tex", "__nv_cvta"})) {
        // libdevice: arithmetic, with results or short vectors passed by pointer.
        effects.reads_pointers = starts_with_any(name, {"__nv_nan", "__nv_norm", "__nv_rnorm"});
        effects.writes_pointers = !effects.reads_pointers;
    } else {
        effects.is_unknown = true;
    }
    return effects;
}

bool gives_shared_address(std::string_view assembly) {
    static const llvm::Regex conversion(R"((^|[;{])[[:space:]]*cvta\.shared\.u64[[:space:]]+\$0,)");
    return assembly.find("$0") == assembly.rfind("$0") && conversion.match(assembly);
}

OpaqueEffects effects_of_assembly(std::string_view text) {
    std::string code;
    for (size_t i = 0; i < text.size(); ++i) {
        if (text.substr(i).starts_with("//"))
            i = text.find('\n', i);
        else if (text.substr(i).starts_with("/*"))
            i = std::min(text.find("*/", i + 2), text.size()) + 1;
        else {
            code += std::isspace(static_cast<unsigned char>(text[i])) ? ' ' : text[i];
            continue;
        }
        code += ' ';
        if (i >= text.size()) break;
    }
    OpaqueEffects effects{.talks = contains(code, "cluster") || contains(code, "fence") || contains(code, "membar") ||
                                   contains(code, "[")};
    for (size_t begin = 0; begin < code.size();) {
        const size_t end = std::min(code.find(';', begin), code.size());
        note_instruction(std::string_view(code).substr(begin, end - begin), effects);
        begin = end + 1;
    }
    return effects;
}

}  // namespace cgc::kernels
