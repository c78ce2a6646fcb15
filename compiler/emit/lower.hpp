#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::emit {

/// The graph's name and signature, with no variants yet.
format::Image lower_signature(const ir::Graph& graph);

/// A scheduled graph as the runtime reads it, with its modules' source but no code yet.
format::Variant lower(ir::Graph& graph, const Sources& sources);

/// Calls `visit(node, lowered)` for each node that does work, with what `lower` made of it.
template <class Visit>
void for_each_lowered(const ir::Body& body, const std::vector<format::Node>& lowered, const Visit& visit) {
    for (size_t i = 0; i < lowered.size(); ++i) {
        const auto* conditional = std::get_if<ir::Conditional>(&body.nodes[i].work);
        if (!conditional) visit(body.nodes[i], lowered[i]);
        for (size_t j = 0; conditional && j < conditional->bodies.size(); ++j)
            for_each_lowered(conditional->bodies[j], lowered[i].bodies[j], visit);
    }
}

/// "blur", or "square+shift": the labels or else the names of the statements that a node carries out.
std::string name_of(const ir::Node& node);

/// Those statements' lines.
std::vector<uint32_t> lines_of(const ir::Node& node, const Sources& sources);

}  // namespace cgc::emit
