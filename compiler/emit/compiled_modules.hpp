// Modules that NVRTC has compiled, so that kernels with the same text needn't be compiled again for another size.
#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/format/image.hpp"

namespace cgc::emit {

/// A module's kernels and variables, in a const or a mutable variant.
template <class Variant>
auto symbols_of(Variant& variant, uint32_t module) {
    std::vector<decltype(variant.kernels.data())> found;
    for (auto* symbols : {&variant.kernels, &variant.variables}) {
        for (auto& symbol : *symbols) {
            if (symbol.module == module) found.push_back(&symbol);
        }
    }
    return found;
}

class CompiledModules {
public:
    using Options = std::vector<std::string>;

    bool empty() const { return entries_.empty(); }
    /// Keeps one of a variant's modules, which has been compiled with `options` by way of `ptx`. The kernels at the
    /// positions `with_variables` are lent only with the whole module.
    void add(const format::Variant& variant, uint32_t module, const Options& options, std::string_view ptx,
             const std::set<size_t>& with_variables);
    void add(CompiledModules others);

    /// Gives a module its code, if one with the same source is here. Otherwise the generated kernels that some module
    /// here has too are taken out of its source, and that module joins the variant. Returns how many kernels have code.
    size_t lend(format::Variant& variant, uint32_t module, const Options& options) const;

private:
    struct Entry {
        Options options;
        format::Module module;
        std::map<std::string, std::string> names;  ///< Of its symbols, by their expressions.
        size_t shared_bytes = 0;                   ///< How much of the source comes before the generated kernels.
        /// The names of those that do the same in any module, by their text without the name.
        std::map<std::string, std::string> lendable;
    };

    static bool lend_whole(const Entry& entry, format::Variant& variant, uint32_t module);

    std::list<Entry> entries_;  ///< The newest first.
};

}  // namespace cgc::emit
