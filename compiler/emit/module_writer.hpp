// Collects the kernels that a variant's nodes launch, and writes one CUDA module for each unit.
#pragma once

#include "compiler/emit/wrapper.hpp"

namespace cgc::emit {

class ModuleWriter {
public:
    /// Of each generated kernel's text.
    static constexpr std::string_view kernel_start = "\nextern \"C\" __global__ void ";

    ModuleWriter(ir::Graph& graph, format::Variant& variant) : graph_(graph), variant_(variant) {}

    /// These give positions in the variant's `kernels` and `variables`.
    uint32_t add_kernel(ir::KernelId kernel);
    uint32_t add_variable(const ir::Buffer& variable);

    /// A wrapper's kernel and parameters depend on the other wrappers, so they are known only after `finish`.
    struct Call {
        uint32_t kernel = 0;
        std::vector<Hole> parameters;
    };
    size_t add_wrapper(Wrapper wrapper, const std::string& name);
    void finish();
    const Call& call(size_t wrapper) const { return calls_[wrapper]; }

private:
    struct Family {
        Wrapper wrapper;  ///< The first member's.
        std::string name;
        std::vector<size_t> members;
    };
    struct Module {
        uint32_t position = 0;
        kernels::Selection selection;
        std::set<ir::KernelId> bodies;
        std::set<std::string> types;
        std::string declarations;  ///< Of our own variables.
        std::string wrappers;
        bool has_tiles = false;
    };

    Module& module(uint32_t unit);
    bool can_be_literal(const Hole& hole) const;
    void write_kernel(const Family& family, const std::vector<size_t>& members);

    ir::Graph& graph_;
    format::Variant& variant_;
    std::map<uint32_t, Module> modules_;
    std::map<ir::KernelId, uint32_t> kernels_;
    std::unordered_map<std::string, size_t> families_by_text_;
    std::vector<Family> families_;
    std::vector<Call> calls_;  ///< Until `finish`, `parameters` holds all of a wrapper's holes.
};

}  // namespace cgc::emit
