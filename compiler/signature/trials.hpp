// A *trial* elaborates and analyses a draft with some values for its sizes, and with arrays larger than any GPU's, to
// see how far into each the function reaches. Nothing is run.
#pragma once

#include "compiler/elaborate/program.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/signature/draft.hpp"

namespace cgc::signature {

/// What may happen to one array.
struct Use {
    int64_t begin = 0;  ///< In elements. Both are 0 if it isn't touched.
    int64_t end = 0;
    bool is_indirect = false;     ///< Some index comes from data.
    bool reads_contents = false;  ///< A read may see what the caller put there.
    bool writes = false;

    /// Whether more than the range of a type bounds it.
    bool is_bounded() const { return end < (is_indirect ? 1 << 24 : (int64_t{1} << 31) - (1 << 20)); }
};

/// One for each of the draft's parameters; only those of sizes matter.
using Sizes = std::vector<int64_t>;

struct Trial {
    std::vector<Diagnostic> errors;  ///< If there are any, the rest is empty.
    Sizes sizes;
    std::vector<Use> uses;   ///< One for each of the draft's parameters.
    uint64_t work = 0;       ///< Nodes, and trips of counted loops.
    size_t late_shapes = 0;  ///< Grids, sizes of shared memory and counts of trips that aren't constants.
};

class Trials {
public:
    /// `unit` has read the request's file already. The draft's sizes may become scalars between trials.
    Trials(const Draft& draft, format::Request request, const kernels::Target& target, Sources& sources,
           std::unique_ptr<kernels::HostUnit> unit);

    /// Each size has its value as typed.
    Trial run(const std::map<std::string, std::string>& values);

private:
    ir::Graph elaborate_once(const format::Request& request);
    void analyse(ir::Graph& graph);
    void move_to_function(Diagnostic& diagnostic) const;

    const Draft& draft_;
    std::vector<size_t> integers_;  ///< The parameters that were sizes at first.
    format::Request request_;
    std::unique_ptr<elaborate::Program> program_;
    /// By the device variables that the graph names, which they depend on.
    std::map<std::set<std::string>, std::map<const kernels::Kernel*, std::shared_ptr<const kernels::Summary>>>
        summaries_;
};

/// A request for a graph that imports the CUDA file of `request`.
format::Request request_with_graph(format::Request request, const std::string& name, const std::string& graph);

}  // namespace cgc::signature
