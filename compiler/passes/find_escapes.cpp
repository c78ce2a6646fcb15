#include "compiler/ir/host_code.hpp"
#include "compiler/ir/move_addresses.hpp"
#include "compiler/ir/pointers.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

/// A pointer that the analysis loses has an effect on each buffer that escapes, which would take quadratic time.
constexpr size_t most_unpooled = 256;

/// Visits the values that a node may store, or give to code that may.
template <class Visit>
void for_each_kept_value(const Graph& graph, const Node& node, Visit&& visit) {
    if (const auto* launch = std::get_if<Launch>(&node.work)) {
        for (const kernels::ArgumentBytes& bytes : graph.kernels[launch->kernel].summary->escapes) {
            if (bytes.argument >= launch->arguments.size()) continue;
            for (const auto& [offset, value] : launch->arguments[bytes.argument].fields) {
                const bool overlaps = offset < uint64_t{bytes.offset} + bytes.size &&
                                      bytes.offset < offset + format::size_of(graph.exprs.type(value));
                if (overlaps) visit(value);
            }
        }
    } else if (const auto* assign = std::get_if<Assign>(&node.work)) {
        for (const auto& [pointer, value] : assign->stores) {
            if (!slot_at(graph, pointer)) visit(value);
        }
    } else if (const auto* fill = std::get_if<Fill>(&node.work)) {
        visit(fill->value);
    } else if (const auto* call = std::get_if<ExternCall>(&node.work)) {
        for (size_t i = 0; i < call->arguments.size(); ++i) {
            if (graph.externs[call->index].parameters[i].kind >= format::ParameterKind::in) continue;
            for (const Argument::Field& field : call->arguments[i].fields) visit(field.value);
        }
    }
}

/// Each would keep a place of its own anyway, so they lose nothing but their names as parts of one buffer.
void pool_temporaries(Graph& graph) {
    const auto is_pooled = [](const Buffer& buffer) { return buffer.escapes && buffer.kind == BufferKind::temporary; };
    if (std::cmp_less_equal(std::ranges::count_if(graph.buffers, is_pooled), most_unpooled)) return;
    Buffer pool{.name = "the temporaries that escape", .escapes = true};
    std::map<BufferId, Expr> places;
    bool has_allocations = false;
    for (BufferId id = 0; id < graph.buffers.size(); ++id) {
        Buffer& buffer = graph.buffers[id];
        if (!is_pooled(buffer)) continue;
        const uint32_t alignment = std::max(array_alignment, buffer.alignment);
        const auto start = static_cast<int64_t>(ceil_div(pool.bytes, alignment) * alignment);
        places[id] = graph.exprs.offset(graph.exprs.address(graph.buffers.size()), graph.exprs.integer(start));
        pool.bytes = start + std::max<uint64_t>(1, std::exchange(buffer.bytes, 0));
        pool.alignment = std::max(pool.alignment, buffer.alignment);
        buffer.escapes = false;
        has_allocations |= is_allocation(buffer);
    }
    if (has_allocations) pool.allocated_bytes = graph.exprs.integer(static_cast<int64_t>(pool.bytes));
    graph.buffers.push_back(std::move(pool));
    move_addresses(graph, places);
}

}  // namespace

void find_escapes(Graph& graph) {
    const Pointers pointers(graph);
    Targets escaping = pointers.observed();
    for_each_node(graph.body, [&](const Node& node) {
        for_each_kept_value(graph, node, [&](Expr value) { escaping.merge(pointers.addresses_in(value)); });
    });
    for (const BufferId buffer : escaping.buffers) graph.buffers[buffer].escapes = true;
    pool_temporaries(graph);
}

}  // namespace cgc::passes
