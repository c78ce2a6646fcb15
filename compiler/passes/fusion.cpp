#include "compiler/passes/fusion.hpp"

#include "compiler/ir/order.hpp"

namespace cgc::passes {

using namespace ir;
using kernels::Touch;

std::optional<Obstacle> find_obstacle(const Graph& graph, const Node& earlier, const Node& later, Ownership ownership) {
    std::optional<BufferId> shared;
    for (const Effect& a : earlier.effects) {
        for (const Effect& b : later.effects) {
            if (!conflict(a, b)) continue;
            const Buffer& buffer = graph.buffers[a.buffer];
            // Constant memory is cached for a whole kernel.
            const bool is_variable_token = buffer.kind == BufferKind::token && buffer.escapes;
            if (buffer.kind == BufferKind::slot || (buffer.kind == BufferKind::token && !is_variable_token) ||
                buffer.is_constant_memory) {
                return Obstacle{a.buffer};
            }
            shared = a.buffer;
        }
    }
    if (!shared) return std::nullopt;

    for (const Touch& a : footprint_of(earlier).touches) {
        for (const Touch& b : footprint_of(later).touches) {
            if (!conflict(a, b)) continue;
            const kernels::Access &first = *a.access, &second = *b.access;
            const bool is_coherent = (first.is_plain || first.is_atomic) && (second.is_plain || second.is_atomic);
            // Within one function the compiler takes accesses of different types not to alias.
            const bool types_alias =
                first.value_type == second.value_type || first.value_type == 0 || second.value_type == 0;
            const bool is_owned = a.*ownership && b.*ownership && kernels::same_owner(*(a.*ownership), *(b.*ownership));
            if (!is_coherent || !types_alias || !is_owned)
                return Obstacle{a.buffer.value_or(b.buffer.value_or(*shared)), &a, &b};
        }
    }
    return std::nullopt;
}

}  // namespace cgc::passes
