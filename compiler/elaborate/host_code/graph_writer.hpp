// What host code may add to the graph. The elaborator does each as it would for a statement, with the same checks.
#pragma once

#include "compiler/elaborate/builder.hpp"
#include "compiler/elaborate/host_code/memory.hpp"

namespace cgc::elaborate {

struct Module;

/// What stands between `<<<` and `>>>`, as i64 values.
struct Configuration {
    std::array<Expr, 3> grid, block;
    std::optional<Expr> shared_bytes;
    SourceRange grid_range, block_range, shared_range;
};

class GraphWriter {
public:
    virtual ~GraphWriter() = default;

    virtual Module& module() const = 0;
    virtual void write_launch(const kernels::Kernel& kernel, const Configuration& configuration,
                              std::vector<Value> arguments, const std::string& name) = 0;
    virtual void write_copy(const Value& to, const Value& from, Expr count) = 0;
    virtual void write_fill(const Value& to, const Value& value, Expr count) = 0;
    virtual void check_writable(const Value& pointer) = 0;
    /// Calls a graph or an extern of one of cgc's own files.
    virtual void write_call(const std::string& file, const std::string& name, const std::vector<Expr>& arguments) = 0;
    /// Whether the user's code may differ between the host and the device.
    virtual bool mentions_architecture() = 0;
    virtual std::string describe(SourceRange range) const = 0;
    virtual int64_t device_figure(std::string_view name) const = 0;
};

/// What is kept of host code from one attempt at the graph to the next.
struct HostPlans {
    std::map<host::Site, LoopPlan> loops;
    std::map<const LoopPlan*, uint32_t> unrolled_runs;
    std::map<host::Site, uint32_t> calls;
    std::set<host::Site> stop_unless;  ///< The branches whose second side has ended the program.
    /// The objects that must be on the device from the start, since they move there under device control flow.
    std::set<host::Site> on_device;
    std::vector<const kernels::Symbol*> globals_on_device;
    /// A pointer to host memory has been stored on the device; and host code has followed one that it loaded there,
    /// so what such pointers lead to moves too.
    bool stores_host_pointers = false, follows_stored_pointers = false;
    std::set<std::string> types_that_point_to_themselves;
    /// The text of those that run as host code, so that their temporary objects last to their ends.
    std::set<const void*> full_expressions;
    std::map<const Module*, bool> mentions_architecture;
};

}  // namespace cgc::elaborate
