// The .cg files of one compilation, parsed, and their CUDA code.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "compiler/elaborate/value.hpp"
#include "compiler/kernels/host_code/host_unit.hpp"
#include "runtime/format/compilation.hpp"

namespace cgc::elaborate {

struct Module;

/// A graph or an extern.
struct Callable {
    Module* module = nullptr;
    const Node* declaration = nullptr;

    bool is_extern() const { return declaration->kind == Kind::extern_function; }
    const Node& name() const { return syntax::Function(*declaration).name; }
    std::vector<syntax::Parameter> parameters() const;
};

/// What a name of the CUDA code stands for. A `const` device variable may be both. With neither, only host code
/// can read it.
struct Global {
    std::optional<kernels::Constant> constant;
    std::optional<kernels::DeviceVariable> variable;
};

/// An expression that isn't in any file: what a macro expands to, or a value from the request.
struct LooseExpression {
    std::string text;
    syntax::Parsed parsed;
};

/// One .cg file. Loops visit a statement many times, so it remembers what its unit has answered.
struct Module {
    FileId file = 0;
    Node tree;
    std::shared_ptr<kernels::Unit> unit;
    std::unique_ptr<kernels::HostUnit> host_unit;    ///< Null until the graph runs host code.
    uint32_t index = 0;                              ///< Into `Graph::units`.
    std::map<std::string_view, Callable> callables;  ///< Its own, and those of the files that it imports.

    std::unordered_map<std::string, TypeRef> types;
    std::unordered_map<std::string, Global> globals;
    std::unordered_map<std::string, kernels::Unit::Macro> macros;
    std::unordered_map<std::string, LooseExpression> expansions;
    std::unordered_map<std::string, const kernels::Kernel*> kernels;
    std::map<const Node*, std::vector<std::string>> mentioned_names;  ///< By each body of a `forall` or `reduce`.
    std::set<const Node*> needs_constants;  ///< Bodies that use variables in constant expressions.
    uint32_t generated_kernels = 0;
    std::set<const Node*> host_calls;  ///< Those that have turned out not to be constant expressions.
    std::map<std::vector<uint64_t>, std::string> tables;  ///< The device variables that hold host code's constants.

    SourceRange range(const Node& node) const { return {file, node.begin, node.end()}; }
    /// Null if `text` isn't a type.
    const TypeRef& find_type(const std::string& text);
    kernels::Unit::Macro macro(std::string_view name);
};

struct Program {
    Sources& sources;
    const format::Request& request;
    const kernels::Target& target;
    std::deque<Module> modules;  ///< The requested file is first.
    Callable graph;              ///< The one to compile.

    /// These two load what they are asked for at the first call, and may throw Rejection.
    kernels::HostUnit& host_unit(Module& module);
    Module& built_in_module(const std::string& name);
};

/// Throws Rejection, with every error in the files' syntax and in their CUDA code.
std::unique_ptr<Program> load_program(const format::Request& request, const kernels::Target& target, Sources& sources);

}  // namespace cgc::elaborate
