#include <boost/container_hash/hash.hpp>
#include <set>

#include "compiler/analysis/footprint.hpp"
#include "compiler/analysis/regions.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/opaque_code.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

void summarise_kernels(Graph& graph, const kernels::Target& target) {
    for (uint32_t unit = 0; unit < graph.units.size(); ++unit) {
        std::vector<const kernels::Kernel*> kernels;
        std::vector<std::string> variables;
        for (const KernelRef& kernel : graph.kernels) {
            if (kernel.unit == unit) kernels.push_back(kernel.kernel);
        }
        for (const Buffer& buffer : graph.buffers) {
            if (buffer.kind == BufferKind::variable && buffer.index == unit) variables.push_back(buffer.symbol);
        }
        const auto lacks_summary = [&](const KernelRef& kernel) { return kernel.unit == unit && !kernel.summary; };
        if (!kernels.empty() && std::ranges::none_of(graph.kernels, lacks_summary)) continue;
        std::vector<kernels::Summary> summaries = kernels::summarise(*graph.units[unit], kernels, variables, target);
        auto next = summaries.begin();
        for (KernelRef& kernel : graph.kernels) {
            if (kernel.unit != unit) continue;
            kernel.summary = std::make_shared<kernels::Summary>(std::move(*next++));
            kernel.registers = kernel.summary->registers;
        }
    }
}

void find_varying_statements(Graph& graph) {
    struct Runs {
        std::vector<Launch*> launches;
        std::set<const Footprint*> footprints;
        std::set<std::pair<std::array<Expr, 3>, Expr>> domains;  ///< Grids, with their counts of elements.
        std::set<std::array<uint32_t, 3>> blocks;
    };
    std::map<std::pair<uint32_t, uint32_t>, Runs> statements;
    for_each_node(graph.body, [&](Node& node) {
        auto* launch = std::get_if<Launch>(&node.work);
        if (!launch) return;
        Runs& runs = statements[{node.origin.range.file, node.origin.range.begin}];
        runs.launches.push_back(launch);
        runs.footprints.insert(launch->footprint.get());
        const std::optional<Domain>& domain = launch->footprint->domain;
        runs.domains.emplace(launch->grid, domain ? domain->count : Expr{});
        runs.blocks.insert(launch->block);
    });
    for (const auto& [place, runs] : statements) {
        const size_t instructions = graph.kernels[runs.launches.front()->kernel].summary->instructions;
        // Written out for each trip, it would take NVRTC seconds.
        const bool is_bulky = runs.domains.size() > std::clamp<size_t>(4000 / (instructions + 1), 16, 64);
        const Variation variation = runs.blocks.size() > 16       ? Variation::block
                                    : is_bulky                    ? Variation::grid
                                    : runs.footprints.size() > 64 ? Variation::arguments
                                                                  : Variation::none;
        for (Launch* launch : runs.launches) launch->variation = variation;
    }
}

class Analysis {
public:
    explicit Analysis(Graph& graph) : graph_(graph), pointers_(graph) {
        for (BufferId id = 0; id < graph.buffers.size(); ++id) {
            const Buffer& buffer = graph.buffers[id];
            if (buffer.kind == BufferKind::variable) variables_[{buffer.index, buffer.symbol}] = id;
        }
    }

    void run(std::vector<Node>& nodes) {
        for (Node& node : nodes) for_each_within(node, [&](Node& inner) { prepare(inner); });
        graph_.buffers[outside()].escapes = true;
        for (BufferId id = 0; id < graph_.buffers.size(); ++id) {
            const Buffer& buffer = graph_.buffers[id];
            if (buffer.escapes || buffer.kind == BufferKind::argument || buffer.kind == BufferKind::variable)
                reachable_.push_back(id);
        }
        for (Node& node : nodes) for_each_within(node, [&](Node& inner) { find_effects(inner); });
    }

private:
    BufferId add_token(std::string name) {
        graph_.buffers.push_back({.name = std::move(name), .kind = BufferKind::token, .bytes = INT64_MAX});
        return graph_.buffers.size() - 1;
    }

    BufferId token(const std::string& name, uint32_t number = 0) {
        const auto [known, is_new] = graph_.tokens.try_emplace({name, number});
        if (is_new) known->second = add_token(name);
        return known->second;
    }

    BufferId outside() { return token(std::string(kernels::outside_memory)); }

    BufferId condition(uint32_t number) {
        const BufferId id = token("the condition", number);
        graph_.buffers[id].is_condition = true;
        return id;
    }

    /// A variable that only kernels name needs no address, but its uses must still be ordered.
    BufferId variable(uint32_t unit, const std::string& name) {
        if (name == kernels::outside_memory) return outside();
        if (const auto named = variables_.find({unit, name}); named != variables_.end()) return named->second;
        const auto [known, is_new] = graph_.tokens.try_emplace({"the variable " + name, unit});
        if (is_new) {
            known->second = add_token(kernels::demangled(name));
            graph_.buffers.back().escapes = true;
        }
        return known->second;
    }

    /// Two such kernels at once could each hold the room that the other's last blocks need. CUDA starts the blocks of
    /// a cooperative launch together.
    bool waits_for_own_blocks(const Launch& launch) const {
        const kernels::Summary& summary = *graph_.kernels[launch.kernel].summary;
        return summary.may_wait && !summary.synchronises_grid &&
               std::ranges::any_of(launch.grid, [&](Expr blocks) { return graph_.exprs.range(blocks).high > 1; });
    }

    void prepare(Node& node) {
        auto* launch = std::get_if<Launch>(&node.work);
        if (!launch) return;
        bind(*launch);
        KernelRef& kernel = graph_.kernels[launch->kernel];
        kernel.is_always_wrapped |=
            !kernel.kernel->why_plain.empty() && (launch->reduction || takes_device_values(graph_, node));
        if (waits_for_own_blocks(*launch)) graph_.multiprocessors = token("the use of all multiprocessors");
    }

    /// Unrolled loops repeat launches exactly, so footprints are shared.
    void bind(Launch& launch) {
        std::vector<uint32_t> key{launch.kernel, launch.block[0], launch.block[1], launch.block[2],
                                  launch.stand_ins.has_value()};
        for (const Expr blocks : launch.grid) key.push_back(blocks.id);
        for (const Argument& argument : launch.arguments) {
            for (const Argument::Field& field : argument.fields) key.push_back(field.value.id);
        }
        if (launch.reduction) key.push_back(launch.reduction->count.id);
        auto& footprint = footprints_[key];
        if (!footprint) {
            const auto lookup = [&](const std::string& name) {
                return variable(graph_.kernels[launch.kernel].unit, name);
            };
            footprint = std::make_shared<Footprint>(analysis::find_footprint(graph_, pointers_, launch, lookup));
        }
        launch.footprint = footprint;
    }

    void touch_whole(Node& node, BufferId buffer, bool writes) {
        node.effects.push_back({buffer, 0, graph_.buffers[buffer].bytes, writes});
    }

    void touch_anything(Node& node, bool writes) {
        for (const BufferId buffer : reachable_) touch_whole(node, buffer, writes);
    }

    void touch(Node& node, Expr pointer, Wide most_bytes, bool writes) {
        if (const std::optional<BufferOffset> place = graph_.exprs.split(pointer)) {
            const Wide size = graph_.buffers[place->buffer].bytes;
            const Interval range = graph_.exprs.range(place->offset);
            node.effects.push_back({place->buffer, static_cast<uint64_t>(std::clamp<Wide>(range.low, 0, size)),
                                    static_cast<uint64_t>(std::clamp<Wide>(range.high + most_bytes, 0, size)), writes});
            return;
        }
        const Targets targets = pointers_.targets(pointer);
        for (const BufferId buffer : targets.buffers) touch_whole(node, buffer, writes);
        if (targets.is_unknown) touch_anything(node, writes);
    }

    void add_effects(Node& node, const Launch& launch) {
        bool reads_anything = false, writes_anything = false;
        for (const Touch& touch : launch.footprint->touches) {
            if (touch.buffer && touch.access->reads) node.effects.push_back(analysis::effect_of(touch, false));
            if (touch.buffer && touch.access->writes) node.effects.push_back(analysis::effect_of(touch, true));
            reads_anything |= !touch.buffer && touch.access->reads;
            writes_anything |= !touch.buffer && touch.access->writes;
        }
        if (reads_anything) touch_anything(node, false);
        if (writes_anything) touch_anything(node, true);
        if (graph_.kernels[launch.kernel].summary->prints) touch_whole(node, token("printed output"), true);
        if (waits_for_own_blocks(launch)) touch_whole(node, *graph_.multiprocessors, true);
        if (launch.reduction) touch_whole(node, launch.reduction->result, true);
    }

    void add_effects(Node& node, const Assign& assign) {
        for (const auto& [pointer, value] : assign.stores)
            touch(node, pointer, format::size_of(graph_.exprs.type(value)), true);
        for (const Assign::Decision& decision : assign.decisions)
            touch_whole(node, condition(decision.condition), true);
    }

    void add_effects(Node& node, const Copy& copy) {
        touch(node, copy.source, graph_.exprs.range(copy.bytes).high, false);
        touch(node, copy.destination, graph_.exprs.range(copy.bytes).high, true);
    }

    void add_effects(Node& node, const Fill& fill) {
        touch(node, fill.destination, Wide{fill.count} * format::size_of(graph_.exprs.type(fill.value)), true);
    }

    void add_effects(Node& node, const ExternCall& call) {
        using Kind = format::ParameterKind;
        touch_whole(node, token("the order of externs"), true);
        for (size_t i = 0; i < call.arguments.size(); ++i) {
            const Kind kind = graph_.externs[call.index].parameters[i].kind;
            if (kind < Kind::in) {
                // It declares nothing about what a pointer in a scalar leads to.
                for (const Argument::Field& field : call.arguments[i].fields) {
                    for (const BufferId buffer : pointers_.addresses_in(field.value).buffers) {
                        touch_whole(node, buffer, false);
                        touch_whole(node, buffer, true);
                    }
                }
                continue;
            }
            const Expr pointer = call.arguments[i].fields.front().value;
            if (kind != Kind::out) touch(node, pointer, graph_.exprs.range(call.bytes[i]).high, false);
            if (kind != Kind::in) touch(node, pointer, graph_.exprs.range(call.bytes[i]).high, true);
        }
    }

    void add_effects(Node& node, const Conditional& conditional) {
        touch_whole(node, condition(conditional.condition), false);
        add_inner_effects(node);
    }

    /// The other kinds are made later, from these.
    void add_effects(Node&, const auto&) {}

    void find_effects(Node& node) {
        node.effects.clear();
        std::visit([&](const auto& work) { add_effects(node, work); }, node.work);
        for_each_operand(node, [&](Expr operand) {
            for (const Expr load : graph_.exprs.find(operand, Op::load)) {
                touch(node, graph_.exprs[load].operands[0], format::size_of(graph_.exprs.type(load)), false);
            }
        });
        // Marked nodes read their mark and each follower writes a byte of its own, so neither kind orders its own.
        for (const uint32_t mark : node.origin.marks) {
            if (followed_.contains(mark)) touch_whole(node, token("after", mark), false);
        }
        for (const uint32_t mark : node.origin.after) {
            node.effects.push_back({token("after", mark), followers_, followers_ + 1, true});
            ++followers_;
        }
        normalise(node.effects);
    }

    std::set<uint32_t> followed_marks() const {
        std::set<uint32_t> marks;
        for_each_node(graph_.body,
                      [&](const Node& node) { marks.insert(node.origin.after.begin(), node.origin.after.end()); });
        return marks;
    }

    Graph& graph_;
    const Pointers pointers_;
    const std::set<uint32_t> followed_ = followed_marks();
    std::map<std::pair<uint32_t, std::string>, BufferId> variables_;
    std::unordered_map<std::vector<uint32_t>, std::shared_ptr<const Footprint>, boost::hash<std::vector<uint32_t>>>
        footprints_;
    std::vector<BufferId> reachable_;  ///< Through a pointer that the analysis lost.
    uint64_t followers_ = 0;
};

}  // namespace

void analyse(Graph& graph) {
    summarise_kernels(graph, graph.settings.target);
    add_stand_ins(graph);
    find_escapes(graph);
    Analysis(graph).run(graph.body.nodes);
    find_varying_statements(graph);
}

void analyse_new_nodes(Graph& graph, std::vector<Node>& nodes) { Analysis(graph).run(nodes); }

}  // namespace cgc::passes
