#include "compiler/emit/shared_scalars.hpp"

#include "compiler/choices.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

/// One thread works them all out, and ptxas takes seconds over twice as many.
constexpr size_t most_values = 256;
constexpr uint32_t entry_alignment = 8;
/// Enough for an offset such as `(layer * rows + position) * width` in bytes, of which the host is then spared one for
/// each layer.
constexpr int writer_arithmetic_depth = 6;

using Parameters = std::set<uint32_t>;

/// A node, and the holes which, if they were in the table, would spare it an update when their parameters change.
struct Reader {
    Node* node = nullptr;
    uint32_t unit = 0;
    std::vector<std::pair<Hole, Parameters>> holes;
};

Parameters parameters_in(const ExprPool& exprs, std::span<const Expr> values) {
    Parameters found;
    for (const Expr value : values) {
        for (const Expr parameter : exprs.find(value, Op::parameter)) found.insert(exprs[parameter].index);
    }
    return found;
}

std::vector<Node*> nodes_that_take_scalars(Graph& graph) {
    std::vector<Node*> nodes;
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            bool takes = false;
            for_each_within(node, [&](const Node& part) {
                for_each_operand(part, [&](Expr operand) { takes |= graph.exprs.has(operand, Op::parameter); });
            });
            if (takes && node.is_wrapped) nodes.push_back(&node);
        }
    });
    return nodes;
}

Reader reader_of(Graph& graph, const Pointers& pointers, Node& node) {
    const Wrapper wrapper = wrap(graph, pointers, node);
    const Parameters in_grid = parameters_in(graph.exprs, wrapper.grid);
    Reader reader{&node, wrapper.unit};
    for (const Hole& hole : wrapper.code.holes) {
        if (hole.kind != Hole::Kind::value && hole.kind != Hole::Kind::value_table) continue;
        Parameters parameters = parameters_in(graph.exprs, hole.values);
        std::erase_if(parameters, [&](uint32_t parameter) { return in_grid.contains(parameter); });
        if (!parameters.empty()) reader.holes.emplace_back(hole, std::move(parameters));
    }
    return reader;
}

}  // namespace

bool SharedScalars::is_writer(const Graph& graph, const Node& node) {
    return &node == graph.body.nodes.data() && graph.statistics.contains(statistic);
}

SharedScalars::SharedScalars(Graph& graph) : graph_(graph) {
    if (graph.settings.level < 2) return;
    const size_t least_readers = chosen(graph, "shared_scalars");
    // Tuning times launches in which no scalar changes, so it would see only the cost.
    graph.settings.asked.erase("shared_scalars");
    const std::vector<Node*> nodes = nodes_that_take_scalars(graph);
    if (least_readers == 0 || nodes.size() < least_readers) return;

    const Pointers pointers(graph);
    std::vector<Reader> readers;
    std::map<uint32_t, std::set<const Node*>> by_parameter;
    for (Node* node : nodes) {
        for (const auto& [hole, parameters] : readers.emplace_back(reader_of(graph, pointers, *node)).holes) {
            for (const uint32_t parameter : parameters) by_parameter[parameter].insert(node);
        }
    }
    const auto is_popular = [&](uint32_t parameter) { return by_parameter[parameter].size() >= least_readers; };
    std::erase_if(readers, [&](const Reader& reader) {
        bool reads = false;
        for (const auto& [hole, parameters] : reader.holes)
            reads |= std::ranges::any_of(parameters, is_popular) && place(reader.unit, hole);
        return !reads;
    });
    if (readers.empty()) return;

    for (const Reader& reader : readers) {
        const BufferId table = tables_.at(reader.unit).buffer;
        reader.node->effects.push_back({table, 0, graph.buffers[table].bytes, false});
    }
    refresh_conditionals(graph);
    graph.statistics[statistic] = readers.size();
    add_writer();
}

/// False if there is no room.
bool SharedScalars::place(uint32_t unit, const Hole& hole) {
    if (tables_.contains(unit) && tables_[unit].offsets.contains(hole)) return true;
    if (writer_.stores.size() + hole.values.size() > most_values) return false;
    const auto [known, is_new] = tables_.try_emplace(unit, Table{static_cast<BufferId>(graph_.buffers.size())});
    if (is_new) {
        graph_.buffers.push_back({.name = "shared scalars",
                                  .kind = BufferKind::variable,
                                  .index = unit,
                                  .symbol = std::string(symbol),
                                  .alignment = entry_alignment,
                                  .is_constant_memory = true});
    }
    Table& table = known->second;
    ExprPool& exprs = graph_.exprs;
    uint64_t& end = graph_.buffers[table.buffer].bytes;
    table.offsets[hole] = end = ceil_div(end, entry_alignment) * entry_alignment;
    for (const Expr value : hole.values) {
        writer_.stores.push_back(
            {exprs.offset(exprs.address(table.buffer), exprs.integer(static_cast<int64_t>(end))), value});
        end += format::size_of(exprs.type(value));
    }
    return true;
}

/// Constant memory may not change while any kernel runs, so every other node follows this one by ordinary edges.
void SharedScalars::add_writer() {
    std::vector<Node>& nodes = graph_.body.nodes;
    for (Node& node : nodes) {
        for (format::Dependency& edge : node.dependencies) ++edge.node;
        if (node.dependencies.empty()) node.dependencies.push_back({0});
    }
    Node writer{.work = std::move(writer_), .origin = {.name = "share_scalars"}, .is_wrapped = true};
    for (const auto& [unit, table] : tables_)
        writer.effects.push_back({table.buffer, 0, graph_.buffers[table.buffer].bytes, true});
    normalise(writer.effects);
    nodes.insert(nodes.begin(), std::move(writer));
}

Wrapper SharedScalars::wrapper_of(const Pointers& pointers, const Node& node) const {
    Wrapper wrapper = wrap(graph_, pointers, node, is_writer(graph_, node) ? writer_arithmetic_depth : 0);
    const auto table = tables_.find(wrapper.unit);
    const auto reads = [&](const Effect& effect) { return effect.buffer == table->second.buffer && !effect.writes; };
    if (table == tables_.end() || std::ranges::none_of(node.effects, reads)) return wrapper;

    Code& code = wrapper.code;
    std::vector<std::string> uses;
    for (Hole& hole : code.holes) {
        uses.push_back(Code::mark(uses.size()));
        const auto entry = table->second.offsets.find(hole);
        if (entry == table->second.offsets.end()) continue;
        uses.back() = fmt::format("(*(const {}*)({} + {}))", type_of(graph_.exprs, hole), symbol, uses.back());
        hole = {Hole::Kind::value, {graph_.exprs.integer(static_cast<int64_t>(entry->second), ScalarType::u32)}, true};
    }
    code.text = code.filled([&](size_t position) { return uses[position]; });
    return wrapper;
}

}  // namespace cgc::emit
