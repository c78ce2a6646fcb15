#include "compiler/emit/lower.hpp"

#include "compiler/emit/module_writer.hpp"
#include "compiler/emit/shared_scalars.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/summary.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

/// Copies launch-time expressions into a file's table.
class ExpressionTable {
public:
    using AddressOf = std::function<format::Expression(BufferId)>;

    ExpressionTable(const ExprPool& exprs, std::vector<format::Expression>& table, AddressOf address_of = {})
        : exprs_(exprs), table_(table), address_of_(std::move(address_of)) {}

    /// Not recursive, since an unrolled loop can make a chain of any length.
    format::ExprIndex add(Expr root) {
        for (std::vector<Expr> pending{root}; !pending.empty();) {
            const Expr expr = pending.back();
            const ExprNode node = exprs_[expr];
            format::Expression lowered{node.op, node.type, node.op == Op::add ? 0 : node.index, node.immediate};
            for (int i = 0; i < format::operand_count(node.op, node.index); ++i) {
                const auto operand = positions_.find(node.operands[i].id);
                if (operand == positions_.end())
                    pending.push_back(node.operands[i]);
                else
                    lowered.operands[i] = operand->second;
            }
            if (pending.back() != expr) continue;
            pending.pop_back();
            if (positions_.try_emplace(expr.id, table_.size()).second)
                table_.push_back(node.op == Op::address ? address_of_(node.index) : unless_unused(lowered, node));
        }
        return positions_.at(root.id);
    }

private:
    /// No texture object can be made over a buffer that has no memory, and nothing fetches from one.
    format::Expression unless_unused(const format::Expression& lowered, const ExprNode& node) const {
        if (node.op != Op::texture) return lowered;
        for (const Expr address : exprs_.find(node.operands[0], Op::address)) {
            const format::Expression stand_in = address_of_(exprs_[address].index);
            if (stand_in.op == Op::constant) return stand_in;
        }
        return lowered;
    }

    const ExprPool& exprs_;
    std::vector<format::Expression>& table_;
    AddressOf address_of_;
    std::unordered_map<uint32_t, format::ExprIndex> positions_;
};

/// The statements that a node carries out itself. A branch or loop node's bodies have nodes of their own.
template <class Visit>
void for_each_statement(const Node& node, Visit&& visit) {
    if (std::holds_alternative<Conditional>(node.work)) return visit(node.origin, false);
    for_each_within(node, [&](const Node& inner) {
        for (const Origin& origin : inner.absorbed) visit(origin, true);
        bool is_container = std::holds_alternative<Barrier>(inner.work);
        for_each_list(inner, [&](const auto&) { is_container = !std::holds_alternative<Conditional>(inner.work); });
        if (!is_container) visit(inner.origin, &inner != &node && !std::holds_alternative<Launch>(inner.work));
    });
}

class Lowering {
public:
    Lowering(Graph& graph, const Sources& sources)
        : graph_(graph),
          shared_scalars_(graph),
          pointers_(graph),
          sources_(sources),
          modules_(graph, variant_),
          table_(graph.exprs, variant_.expressions, [this](BufferId buffer) { return address_of(buffer); }) {}

    format::Variant run() && {
        for (const Buffer& buffer : graph_.buffers) add_buffer(buffer);
        for (const Requirement& requirement : graph_.requirements) {
            variant_.requirements.push_back(
                {table_.add(requirement.condition), sources_.describe(requirement.range) + ": " + requirement.message});
        }
        variant_.condition_count = graph_.condition_count;
        if (variant_.temporary_bytes != 0) variant_.temporary_bytes += graph_.stray_bytes;
        if (variant_.state_bytes != 0) variant_.state_bytes += graph_.stray_bytes;
        lower(graph_.body, variant_.nodes);
        modules_.finish();
        for (const auto& [node, wrapper] : wrapped_) {
            node->index = modules_.call(wrapper).kernel;
            for (const Hole& hole : modules_.call(wrapper).parameters) {
                format::Argument& argument = node->arguments.emplace_back();
                if (hole.kind == Hole::Kind::record) {
                    argument.size = hole.type->size;
                    for (size_t i = 0; i < hole.values.size(); ++i)
                        argument.fields.push_back({hole.offsets[i], table_.add(hole.values[i])});
                    continue;
                }
                for (const Expr value : hole.values) {
                    argument.fields.push_back({argument.size, table_.add(value)});
                    argument.size += format::size_of(graph_.exprs.type(value));
                }
            }
        }
        return std::move(variant_);
    }

private:
    void add_buffer(const Buffer& buffer) {
        format::Buffer lowered{buffer.name,  format::BufferKind::argument, buffer.index, buffer.offset.value_or(0),
                               buffer.bytes, buffer.element_size};
        if (buffer.kind == BufferKind::variable) {
            lowered.kind = format::BufferKind::variable;
            lowered.index = modules_.add_variable(buffer);
        } else if (buffer.offset) {
            const BufferKind arena = *arena_of(buffer);
            lowered.kind = arena == BufferKind::state       ? format::BufferKind::state
                           : arena == BufferKind::temporary ? format::BufferKind::temporary
                                                            : format::BufferKind::host_temporary;
            uint64_t& end = arena == BufferKind::state       ? variant_.state_bytes
                            : arena == BufferKind::temporary ? variant_.temporary_bytes
                                                             : variant_.host_bytes;
            end = std::max(end, lowered.offset + lowered.bytes);
            lowered.index = 0;
        } else if (buffer.kind != BufferKind::argument) {
            buffers_.emplace_back();
            return;
        }
        buffers_.emplace_back(variant_.buffers.size());
        variant_.buffers.push_back(std::move(lowered));
    }

    /// A buffer that nothing touches has no memory, but a kernel may still be given its address.
    format::Expression address_of(BufferId buffer) const {
        if (buffers_[buffer]) return {Op::address, ScalarType::u64, *buffers_[buffer]};
        return {Op::constant, ScalarType::u64, 0, (uint64_t{1} << 61) + (uint64_t{buffer} << 38)};
    }

    format::Argument lower(const Argument& argument, uint64_t size) {
        format::Argument lowered{static_cast<uint32_t>(size)};
        for (const auto& [offset, value] : argument.fields) lowered.fields.push_back({offset, table_.add(value)});
        return lowered;
    }

    void set_shape(format::Node& node, const auto& launch) {
        for (int axis = 0; axis < 3; ++axis) node.grid[axis] = table_.add(launch.grid[axis]);
        node.block = launch.block;
        node.shared_bytes = launch.shared_bytes;
    }

    /// Fills the list in place, since `wrapped_` points into it.
    void lower(const Body& body, std::vector<format::Node>& nodes) {
        nodes.resize(body.nodes.size());
        for (size_t i = 0; i < nodes.size(); ++i) {
            const Node& node = body.nodes[i];
            format::Node& lowered = nodes[i];
            lowered = {.name = name_of(node), .lines = lines_of(node, sources_), .dependencies = node.dependencies};
            for (const Effect& effect : node.effects) {
                if (buffers_[effect.buffer])
                    lowered.effects.push_back({*buffers_[effect.buffer], effect.begin, effect.end, effect.writes});
            }
            if (node.is_wrapped) {
                Wrapper wrapper = shared_scalars_.wrapper_of(pointers_, node);
                set_shape(lowered, wrapper);
                lowered.cluster_blocks = wrapper.cluster_blocks;
                lowered.cooperative = wrapper.cooperative;
                lowered.fit_to_device = wrapper.fit_to_device;
                wrapped_.emplace_back(&lowered, modules_.add_wrapper(std::move(wrapper), lowered.name));
            } else {
                std::visit([&](const auto& work) { lower_work(work, lowered); }, node.work);
            }
        }
    }

    void lower_work(const Launch& launch, format::Node& node) {
        const KernelRef& kernel = graph_.kernels[launch.kernel];
        set_shape(node, launch);
        node.index = modules_.add_kernel(launch.kernel);
        node.cooperative = kernel.summary->synchronises_grid;
        for (size_t i = 0; i < launch.arguments.size(); ++i)
            node.arguments.push_back(lower(launch.arguments[i], kernel.kernel->parameters[i].type->size));
    }

    void lower_work(const Copy& copy, format::Node& node) {
        node.kind = format::NodeKind::memcpy;
        node.destination = table_.add(copy.destination);
        node.source = table_.add(copy.source);
        node.count = table_.add(copy.bytes);
    }

    void lower_work(const Fill& fill, format::Node& node) {
        node.kind = format::NodeKind::memset;
        node.destination = table_.add(fill.destination);
        node.source = table_.add(fill.value);
        node.count = table_.add(graph_.exprs.integer(static_cast<int64_t>(fill.count)));
    }

    void lower_work(const ExternCall& call, format::Node& node) {
        const format::Extern& callee = graph_.externs[call.index];
        node.kind = callee.host ? format::NodeKind::host : format::NodeKind::extern_graph;
        node.index = call.index;
        for (size_t i = 0; i < call.arguments.size(); ++i) {
            const format::Parameter& parameter = callee.parameters[i];
            node.arguments.push_back(
                lower(call.arguments[i], parameter.kind == format::ParameterKind::scalar ? parameter.type.size : 8));
        }
    }

    void lower_work(const Conditional& conditional, format::Node& node) {
        node.kind = conditional.is_loop ? format::NodeKind::while_loop : format::NodeKind::if_else;
        node.index = conditional.condition;
        node.bodies.resize(conditional.bodies.size());
        for (size_t i = 0; i < node.bodies.size(); ++i) lower(conditional.bodies[i], node.bodies[i]);
    }

    /// The other kinds are always wrapped.
    void lower_work(const auto&, format::Node&) {}

    Graph& graph_;
    const SharedScalars shared_scalars_;  ///< Before the rest, since it adds to the graph.
    const Pointers pointers_;
    const Sources& sources_;
    format::Variant variant_;
    ModuleWriter modules_;
    ExpressionTable table_;
    std::vector<std::optional<uint32_t>> buffers_;
    std::vector<std::pair<format::Node*, size_t>> wrapped_;
};

}  // namespace

std::string name_of(const Node& node) {
    std::vector<std::string_view> names;
    for_each_statement(node, [&](const Origin& origin, bool is_minor) {
        const std::string& name = origin.label.empty() ? origin.name : origin.label;
        if (!is_minor && std::ranges::find(names, name) == names.end()) names.emplace_back(name);
    });
    return names.empty() ? node.origin.name : fmt::format("{}", fmt::join(names, "+"));
}

std::vector<uint32_t> lines_of(const Node& node, const Sources& sources) {
    std::set<uint32_t> lines;
    for_each_statement(node, [&](const Origin& origin, bool) { lines.insert(sources.position(origin.range).line); });
    lines.erase(0);
    return {lines.begin(), lines.end()};
}

format::Image lower_signature(const Graph& graph) {
    format::Image image{.name = graph.name, .externs = graph.externs};
    ExpressionTable table(graph.exprs, image.extents);
    for (const Parameter& parameter : graph.parameters) {
        format::Parameter& lowered = image.parameters.emplace_back(parameter.declaration);
        for (const Expr extent : parameter.extents) lowered.extents.push_back(table.add(extent));
    }
    return image;
}

format::Variant lower(Graph& graph, const Sources& sources) { return Lowering(graph, sources).run(); }

}  // namespace cgc::emit
