#include <fmt/format.h>

#include "compiler/analysis/footprint.hpp"
#include "compiler/ir/host_code.hpp"
#include "compiler/ir/pointers.hpp"
#include "compiler/ir/textures.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;
using kernels::Resource;

constexpr Wide most_stray_bytes = 16 << 20;

/// Whether the access can only be through an `in` parameter of a called graph, whatever its caller passed.
bool is_through_input(const Launch& launch, const kernels::Access& access) {
    const auto is_input = [&](const kernels::ArgumentBytes& bytes) {
        return bytes.argument < launch.arguments.size() &&
               std::ranges::count(launch.arguments[bytes.argument].inputs, bytes.offset) != 0;
    };
    return !access.provenance.arguments.empty() && std::ranges::all_of(access.provenance.arguments, is_input);
}

class Checker {
public:
    Checker(Graph& graph, Sources& sources, Diagnostics& diagnostics)
        : graph_(graph), sources_(sources), diagnostics_(diagnostics), is_written_(graph.buffers.size()) {}

    void check(const Body& body) {
        for (const Node& node : body.nodes) {
            if (const auto* launch = std::get_if<Launch>(&node.work)) check(node, *launch);
            if (const auto* copy = std::get_if<Copy>(&node.work); copy && graph_.exprs.range(copy->bytes).low > 0)
                check_read(node, copy->source);
            for_each_operand(node, [&](Expr operand) { check_loads(node, operand); });
            if (const auto* conditional = std::get_if<Conditional>(&node.work)) {
                // A later statement of a loop may write what an earlier one reads on the next trip.
                if (conditional->is_loop) note_writes(node);
                for (const Body& body : conditional->bodies) check(body);
            }
            note_writes(node);
        }
    }

private:
    void note_writes(const Node& node) {
        for (const Effect& effect : node.effects) is_written_[effect.buffer] |= effect.writes;
    }

    bool is_unwritten(BufferId id) const {
        const BufferKind kind = graph_.buffers[id].kind;
        return (kind == BufferKind::temporary || kind == BufferKind::host_temporary) && !is_written_[id];
    }

    void report(const Node& node, SourceRange range, BufferId id, std::string message, const Touch* touch = nullptr,
                bool is_warning = false) {
        const Buffer& buffer = graph_.buffers[id];
        Diagnostic diagnostic{range.file != 0 ? range : node.origin.range, std::move(message), {}, is_warning};
        if (touch) {
            // Real kernels load a border that they then ignore, and on a GPU they get away with it.
            diagnostic.is_warning |= !touch->access->writes && !touch->access->is_used;
            const SourceRange place = sources_.range_at(touch->access->where.file, touch->access->where.position);
            if (place.file != 0)
                diagnostic.notes.push_back({place, touch->access->writes ? "the write is here" : "the read is here"});
        }
        if (buffer.declaration.file != 0)
            diagnostic.notes.push_back({buffer.declaration, fmt::format("'{}' is declared here", buffer.name)});
        diagnostics_.report(std::move(diagnostic));
    }

    void report_unwritten(const Node& node, SourceRange range, BufferId id, const Touch* touch = nullptr) {
        const std::string reader = touch ? fmt::format("'{}'", node.origin.name) : "this";
        const Buffer& buffer = graph_.buffers[id];
        report(node, range, id,
               fmt::format("{} reads the temporary '{}', none of which has been written{}", reader, buffer.name,
                           is_allocation(buffer) ? ", so it finds zeros" : ""),
               touch, is_allocation(buffer));
        is_written_[id] = true;
    }

    void check_read(const Node& node, Expr pointer) {
        const std::optional<BufferOffset> place = graph_.exprs.split(pointer);
        if (place && is_unwritten(place->buffer)) report_unwritten(node, {}, place->buffer);
    }

    /// Only the loads that are certain to be evaluated.
    void check_loads(const Node& node, Expr value) {
        if (graph_.exprs.known(value) != Known::device) return;
        const ExprNode expr = graph_.exprs[value];
        if (expr.op == Op::load) check_read(node, expr.operands[0]);
        const int evaluated = expr.op == Op::select ? 1 : format::operand_count(expr.op, expr.index);
        for (int i = 0; i < evaluated; ++i) check_loads(node, expr.operands[i]);
    }

    void check(const Node& node, const Launch& launch) {
        boost::container::flat_set<BufferId> written_here;
        bool writes_anywhere = false;
        for (const Touch& touch : launch.footprint->touches) {
            const kernels::Access& access = *touch.access;
            writes_anywhere |= !touch.buffer && access.writes;
            if (!touch.buffer) continue;
            const Buffer& buffer = graph_.buffers[*touch.buffer];
            const auto& from = access.provenance.arguments;
            const SourceRange range = from.size() == 1 && from[0].argument < launch.arguments.size()
                                          ? launch.arguments[from[0].argument].range
                                          : SourceRange{};

            if (access.writes && touch.is_only_target && !graph_.kernels[launch.kernel].summary->has_hidden_calls &&
                (buffer.read_only || is_through_input(launch, access))) {
                report(node, range, *touch.buffer,
                       fmt::format("'{}' writes to '{}', which is an input{}", node.origin.name, buffer.name,
                                   buffer.read_only ? "" : " of this graph"),
                       &touch);
            }
            check_fetch(node, launch, access);
            if (touch.stray_bytes > 0) check_bounds(node, launch, touch, range);
            if (access.reads && is_unwritten(*touch.buffer) && !written_here.contains(*touch.buffer) &&
                !writes_anywhere && analysis::find_witness(graph_, launch, touch, [](Wide) { return true; })) {
                report_unwritten(node, range, *touch.buffer, &touch);
            }
            if (access.writes) written_here.insert(*touch.buffer);
        }
        check_shared_memory(node, launch);
        check_stand_ins(node, launch);
        check_copy(node, launch);
    }

    /// Only the kernel's copy is told of the grid that the real blocks stand in for.
    void check_stand_ins(const Node& node, const Launch& launch) {
        if (!launch.stand_ins) return;
        const KernelRef& kernel = graph_.kernels[launch.kernel];
        const kernels::Summary& summary = *kernel.summary;
        if (!kernel.kernel->cluster && !summary.synchronises_grid && !summary.reads_real_block) return;
        std::string why = "reads a special register, or its place in the grid where cgc can't replace that";
        if (!kernel.kernel->why_plain.empty()) why = "runs as written: a copy of it " + kernel.kernel->why_plain;
        if (summary.has_unknown_code) why = "has code that cgc can't read";
        if (summary.synchronises_grid) why = "synchronises its grid";
        if (kernel.kernel->cluster) why = "runs in clusters";
        diagnostics_.report({node.origin.range,
                             fmt::format("the grid of '{}' must be known at launch, since it {}; launch the largest "
                                         "grid that it may need, and pass the count",
                                         node.origin.name, why),
                             {{kernel.kernel->declaration, "it is declared here"}}});
    }

    /// What a fetch is given, if that certainly isn't the kind of texture that it needs.
    std::optional<std::string> misfit_of(const Launch& launch, const kernels::Access& access) {
        const std::vector<TextureView> views = textures_passed(graph_, launch, access.handles);
        const auto suits = [&](const TextureView& view) {
            return access.resource == (view.is_linear ? Resource::linear_memory : Resource::pitched_memory);
        };
        if (std::ranges::any_of(views, suits)) return std::nullopt;
        if (!views.empty()) {
            return fmt::format("a {} texture over '{}', which only '{}' can read",
                               views[0].is_linear ? "linear" : "2-D", graph_.buffers[views[0].start.buffer].name,
                               views[0].is_linear ? "tex1Dfetch" : "tex2D");
        }
        if (access.resource != Resource::cuda_array) return std::nullopt;
        // One that a device loop carries.
        Targets targets;
        for (const kernels::ArgumentBytes& bytes : access.handles) {
            for (const Argument::Field& field : launch.arguments[bytes.argument].fields) {
                if (field.offset == bytes.offset) targets.merge(pointers_.targets(field.value));
            }
        }
        if (targets.is_unknown || targets.buffers.empty()) return std::nullopt;
        return fmt::format("a texture over '{}'", graph_.buffers[*targets.buffers.begin()].name);
    }

    void check_fetch(const Node& node, const Launch& launch, const kernels::Access& access) {
        const std::optional<std::string> given = access.handles.empty() ? std::nullopt : misfit_of(launch, access);
        if (!given) return;
        const char* const need = access.resource == Resource::linear_memory    ? "a linear texture"
                                 : access.resource == Resource::pitched_memory ? "a 2-D texture"
                                                                               : "a CUDA array";
        const SourceRange argument = launch.arguments[access.handles[0].argument].range;
        Diagnostic diagnostic{argument.file != 0 ? argument : node.origin.range,
                              fmt::format("'{}' needs {} here, but this is {}", node.origin.name, need, *given)};
        if (const SourceRange place = sources_.range_at(access.where.file, access.where.position); place.file != 0)
            diagnostic.notes.push_back({place, "it is used here"});
        diagnostics_.report(std::move(diagnostic));
    }

    /// Only a wrapper can load device values, and it calls the kernel's copy.
    void check_copy(const Node& node, const Launch& launch) {
        const KernelRef& kernel = graph_.kernels[launch.kernel];
        if (!takes_device_values(graph_, node) && !launch.reduction) return;
        if (!kernel.summary->difference.empty()) {
            diagnostics_.report(
                {node.origin.range,
                 launch.reduction
                     ? fmt::format("a copy of this code would {}; store the terms with a kernel first",
                                   kernel.summary->difference)
                     : fmt::format(
                           "'{}' can't take device values, since a copy of it would {}; pass a pointer to the value",
                           node.origin.name, kernel.summary->difference)});
        }
        // One that is a device value lies in local memory, where a tensor map doesn't work.
        for (size_t i = 0; i < launch.arguments.size() && kernel.summary->has_unknown_code; ++i) {
            const auto is_late = [&](const Argument::Field& field) {
                return graph_.exprs.known(field.value) == Known::device;
            };
            const kernels::KernelParameter& parameter = kernel.kernel->parameters[i];
            if (parameter.is_grid_constant && parameter.type->kind == kernels::Type::Kind::record &&
                std::ranges::any_of(launch.arguments[i].fields, is_late)) {
                diagnostics_.report({launch.arguments[i].range,
                                     fmt::format("'{}' may need its __grid_constant__ '{}' in constant memory, so that "
                                                 "can't be a device value; pass a pointer to the value",
                                                 node.origin.name, parameter.name)});
            }
        }
    }

    void check_shared_memory(const Node& node, const Launch& launch) {
        constexpr uint64_t most_static_bytes = 48 << 10;
        const kernels::Summary& summary = *graph_.kernels[launch.kernel].summary;
        // The register that holds the size is one of those that count as both.
        if (launch.wanted_shared_bytes && summary.reads_real_block && summary.talks_across_blocks) {
            diagnostics_.report(
                {node.origin.range, fmt::format("the size of shared memory must be known at compile time, since '{}' "
                                                "may read it; pass the largest that it may need",
                                                node.origin.name)});
        }
        const uint64_t bytes = summary.static_shared_bytes;
        if (bytes <= most_static_bytes) return;
        diagnostics_.report(
            {node.origin.range, fmt::format("'{}' declares {} bytes of shared memory, and more than {} must be dynamic",
                                            node.origin.name, bytes, most_static_bytes)});
    }

    void check_bounds(const Node& node, const Launch& launch, const Touch& touch, SourceRange range) {
        const Buffer& buffer = graph_.buffers[*touch.buffer];
        if (buffer.kind == BufferKind::token) return;
        const auto is_outside = [&](Wide byte) { return byte < 0 || byte + touch.access->size > buffer.bytes; };
        const std::optional<analysis::Witness> witness = analysis::find_witness(graph_, launch, touch, is_outside);
        if (!witness) return;
        if (buffer.kind == BufferKind::temporary)
            graph_.stray_bytes = std::max<uint64_t>(graph_.stray_bytes,
                                                    ceil_div(std::min(touch.stray_bytes, most_stray_bytes), 256) * 256);
        const int64_t last_byte = witness->byte < 0 ? witness->byte : witness->byte + touch.access->size - 1;
        report(node, range, *touch.buffer,
               fmt::format("'{}' {} out of bounds: thread ({}) of block ({}) reaches element {} of '{}', which has {}",
                           node.origin.name, touch.access->writes ? "writes" : "reads",
                           fmt::join(witness->thread, ", "), fmt::join(witness->block, ", "),
                           static_cast<int64_t>(floor_div(last_byte, buffer.element_size)), buffer.name,
                           buffer.bytes / buffer.element_size),
               &touch);
    }

    Graph& graph_;
    Sources& sources_;
    Diagnostics& diagnostics_;
    std::vector<uint8_t> is_written_;
    const Pointers pointers_{graph_};
};

}  // namespace

void check_accesses(Graph& graph, Sources& sources, Diagnostics& diagnostics) {
    Checker(graph, sources, diagnostics).check(graph.body);
    check_host_addresses(graph, diagnostics);
}

}  // namespace cgc::passes
