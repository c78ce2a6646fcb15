#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {

using namespace ir;

void schedule(Graph& graph, const Options& options) {
    for_each_region(graph.body, [&](Region& region) {
        History history;
        Ancestry ancestry;
        for (uint32_t position = 0; position < region.nodes.size(); ++position) {
            Node& node = region.nodes[position];
            std::vector<uint32_t> parents;
            if (options.level > 0)
                parents = ancestry.add(history.add(position, node.effects));
            else if (position > 0)
                parents = {position - 1};

            const bool drops_edge = options.fault == format::Request::Fault::dropped_edge && options.level > 0;
            if (drops_edge && !parents.empty() && !std::holds_alternative<Conditional>(node.work)) parents.pop_back();
            for (const uint32_t parent : parents) node.dependencies.push_back({parent});
        }
    });
    graph.is_scheduled = true;
}

}  // namespace cgc::passes
