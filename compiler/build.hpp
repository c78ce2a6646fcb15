// Takes an analysed graph all the way: plans it, writes its code and has NVRTC compile that.
#pragma once

#include "compiler/architectures.hpp"
#include "compiler/emit/compiled_modules.hpp"
#include "compiler/ir/graph.hpp"

namespace cgc {

struct Build {
    ir::Graph graph;
    format::Variant variant;
    std::string ir_text;  ///< If the request asks for it.
};

/// Takes what it can from `earlier` modules, and adds its own to them. May throw Rejection.
Build build(ir::Graph graph, const format::Request& request, const Architecture& architecture, Sources& sources,
            emit::CompiledModules& earlier);

}  // namespace cgc
