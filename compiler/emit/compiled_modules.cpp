#include "compiler/emit/compiled_modules.hpp"

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>

#include "compiler/emit/module_writer.hpp"

namespace cgc::emit {
namespace {

constexpr size_t most_entries = 16;

struct GeneratedKernel {
    size_t position = 0;  ///< In `Variant::kernels`.
    std::string_view text;
    std::string nameless_text;
};

struct Parts {
    std::string_view shared;
    std::vector<GeneratedKernel> kernels;
};

/// A module's source ends with its generated kernels, in order. The user's own have a cast in their expressions.
Parts split(const format::Variant& variant, uint32_t module) {
    Parts parts{variant.modules[module].source};
    for (size_t position = variant.kernels.size(); position-- > 0;) {
        const format::Symbol& kernel = variant.kernels[position];
        if (kernel.module != module || kernel.expression != "&" + kernel.name) continue;
        const size_t start = parts.shared.rfind(ModuleWriter::kernel_start);
        const std::string_view text = parts.shared.substr(start);
        parts.kernels.push_back({position, text, boost::erase_first_copy(std::string(text), " " + kernel.name + "(")});
        parts.shared = parts.shared.substr(0, start);
    }
    std::ranges::reverse(parts.kernels);
    return parts;
}

std::vector<std::string_view> words_of(std::string_view ptx) {
    const auto is_in_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '$' || c == '.'; };
    std::vector<std::string_view> words;
    for (auto end = ptx.begin(); end != ptx.end();) {
        const auto begin = std::find_if(end, ptx.end(), is_in_word);
        end = std::find_if_not(begin, ptx.end(), is_in_word);
        if (begin != end) words.emplace_back(begin, end);
    }
    return words;
}

/// The kernels that name none of their module's variables and functions, of which another module has its own. Strings
/// and the tables of the mathematical library never change, so any copy of them will do.
std::set<std::string_view> self_contained_kernels(std::string_view ptx) {
    const auto is_name = [](std::string_view word) { return word[0] != '.' && !std::isdigit(word[0]); };
    const std::vector<std::string_view> words = words_of(ptx);
    // A call through a pointer could reach a function of the other module.
    std::set<std::string_view> symbols{".callprototype", ".calltargets"}, kernels;
    for (auto word = words.begin(); word != words.end(); ++word) {
        if (*word != ".global" && *word != ".const" && *word != ".func") continue;
        if (*word == ".func" && word[-1] == ".extern") continue;
        // A function's result comes before its name.
        const auto name = std::find_if(word, words.end(), [&](std::string_view later) {
            return is_name(later) && !later.starts_with("func_retval");
        });
        if (name != words.end() && !name->starts_with("$str") && !name->starts_with("__cudart_")) symbols.insert(*name);
    }
    for (auto entry = std::ranges::find(words, ".entry"); entry != words.end();) {
        const auto next = std::find(entry + 1, words.end(), ".entry");
        if (std::none_of(entry, next, [&](std::string_view word) { return symbols.contains(word); }))
            kernels.insert(entry[1]);
        entry = next;
    }
    return kernels;
}

}  // namespace

void CompiledModules::add(const format::Variant& variant, uint32_t module, const Options& options, std::string_view ptx,
                          const std::set<size_t>& with_variables) {
    const Parts parts = split(variant, module);
    Entry& entry = entries_.emplace_front(Entry{options, variant.modules[module], {}, parts.shared.size()});
    for (const format::Symbol* symbol : symbols_of(variant, module)) entry.names[symbol->expression] = symbol->name;
    // The driver would compile all of a module of PTX, to run a few of its kernels.
    if (variant.is_ptx) return;
    const std::set<std::string_view> self_contained = self_contained_kernels(ptx);
    for (const GeneratedKernel& kernel : parts.kernels) {
        const std::string& name = variant.kernels[kernel.position].name;
        if (self_contained.contains(name) && !with_variables.contains(kernel.position))
            entry.lendable[kernel.nameless_text] = name;
    }
}

void CompiledModules::add(CompiledModules others) {
    entries_.splice(entries_.begin(), others.entries_);
    entries_.resize(std::min(entries_.size(), most_entries));
}

bool CompiledModules::lend_whole(const Entry& entry, format::Variant& variant, uint32_t module) {
    const std::vector<format::Symbol*> symbols = symbols_of(variant, module);
    const auto is_named = [&](const format::Symbol* symbol) { return entry.names.contains(symbol->expression); };
    if (entry.module.source != variant.modules[module].source || !std::ranges::all_of(symbols, is_named)) return false;
    for (format::Symbol* symbol : symbols) symbol->name = entry.names.at(symbol->expression);
    variant.modules[module] = entry.module;
    return true;
}

size_t CompiledModules::lend(format::Variant& variant, uint32_t module, const Options& options) const {
    if (entries_.empty()) return 0;
    const Parts parts = split(variant, module);
    const Entry* best = nullptr;
    size_t lent = 0;
    for (const Entry& entry : entries_) {
        if (entry.options != options || entry.module.source.compare(0, entry.shared_bytes, parts.shared) != 0) continue;
        if (lend_whole(entry, variant, module))
            return std::ranges::count(variant.kernels, module, &format::Symbol::module);
        const size_t offered = std::ranges::count_if(parts.kernels, [&](const GeneratedKernel& kernel) {
            return entry.lendable.contains(kernel.nameless_text);
        });
        if (offered <= lent) continue;
        best = &entry;
        lent = offered;
    }
    if (!best) return 0;

    const bool takes_over = lent == symbols_of(variant, module).size();
    const uint32_t home = takes_over ? module : variant.modules.size();
    std::string rest(parts.shared);
    for (const GeneratedKernel& kernel : parts.kernels) {
        if (const auto name = best->lendable.find(kernel.nameless_text); name != best->lendable.end())
            variant.kernels[kernel.position] = {home, "&" + name->second, name->second};
        else
            rest += kernel.text;
    }
    variant.modules[module].source = std::move(rest);
    (takes_over ? variant.modules[module] : variant.modules.emplace_back()) = best->module;
    return lent;
}

}  // namespace cgc::emit
