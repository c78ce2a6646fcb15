#include "compiler/passes/passes.hpp"

namespace cgc::passes {

void optimise(ir::Graph& graph, const Options& options, Sources& sources, Diagnostics& diagnostics) {
    const auto run = [&](std::string_view name, void (*pass)(ir::Graph&, const Options&)) {
        pass(graph, options);
        if (options.fault == format::Request::Fault::none) verify(graph, name);
    };

    run("analyse", analyse);
    check_accesses(graph, sources, diagnostics);
    if (diagnostics.has_errors()) return;

    if (options.level >= 2) run("remove_dead_work", remove_dead_work);
    // At every level, since a reduction always runs element by element.
    run("fuse_elements", fuse_elements);
    if (options.level >= 2) run("assign_lanes", assign_lanes);
    run("shape_elementwise", shape_elementwise);
    run("schedule", schedule);
    // Last, since it relies on the final edges.
    run("pack_memory", pack_memory);
}

}  // namespace cgc::passes
