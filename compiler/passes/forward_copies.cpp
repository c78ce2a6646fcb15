#include "compiler/ir/move_addresses.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/pointers.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

/// A caller's array with this alignment serves every ordinary access as well as a temporary does.
constexpr uint32_t widest_access = 16;

struct Place {
    BufferId buffer = 0;
    int64_t offset = 0;

    bool operator==(const Place&) const = default;
};

struct Transfer {
    Place to, from;
    uint64_t bytes = 0;
};

/// What a `copy` moves, if that is known at compile time and no label orders it.
std::optional<Transfer> transfer_of(Graph& graph, const Node& node) {
    if (!node.origin.marks.empty() || !node.origin.after.empty()) return std::nullopt;
    ExprPool& exprs = graph.exprs;
    Copy copy;
    if (const auto* plain = std::get_if<Copy>(&node.work)) {
        copy = *plain;
    } else if (const auto* launch = std::get_if<Launch>(&node.work)) {
        const kernels::Kernel& kernel = *graph.kernels[launch->kernel].kernel;
        if (!kernel.name.starts_with("cgc_generated::cgc_copy<")) return std::nullopt;
        const auto argument = [&](size_t i) { return launch->arguments[i].fields.front().value; };
        const Expr element = exprs.integer(kernel.parameters.front().type->element->size);
        copy = {argument(0), argument(1), exprs.binary(Op::multiply, argument(2), element)};
    } else {
        return std::nullopt;
    }
    const std::optional<int64_t> bytes = exprs.as_integer(copy.bytes);
    const auto place = [&](Expr pointer) -> std::optional<Place> {
        const std::optional<BufferOffset> parts = exprs.split(pointer);
        const std::optional<int64_t> offset = parts ? exprs.as_integer(parts->offset) : std::nullopt;
        if (!offset || *offset < 0 || Wide{*offset} + *bytes > graph.buffers[parts->buffer].bytes) return std::nullopt;
        return Place{parts->buffer, *offset};
    };
    if (bytes <= 0) return std::nullopt;
    const std::optional<Place> to = place(copy.destination), from = place(copy.source);
    return to && from ? std::optional(Transfer{*to, *from, static_cast<uint64_t>(*bytes)}) : std::nullopt;
}

/// Whether it compares or subtracts two numbers of which one may be the address of any array.
bool relates_to_unknown(const Graph& graph, const Pointers& pointers, const ExprNode& node) {
    const bool relates = (node.type == ScalarType::boolean || node.op == Op::subtract) && node.op != Op::select &&
                         format::operand_count(node.op, node.index) == 2 &&
                         graph.exprs.type(node.operands[0]) == ScalarType::u64;
    return relates && (pointers.targets(node.operands[0]).is_unknown || pointers.targets(node.operands[1]).is_unknown);
}

/// The buffers that may count on what only a temporary has: an address of its own, more alignment, or room round it for
/// stray reads.
std::set<BufferId> find_fixed_buffers(const Graph& graph) {
    std::set<BufferId> fixed;
    const Pointers pointers(graph);
    for (uint32_t id = 0; id < graph.exprs.size(); ++id) {
        const ExprNode node = graph.exprs[{id}];
        if (!graph.exprs.has({id}, Op::address)) continue;
        if (node.op != Op::texture && !relates_to_unknown(graph, pointers, node)) continue;
        for (const Expr operand : node.operands)
            std::ranges::copy(pointers.addresses_in(operand).buffers, std::inserter(fixed, fixed.end()));
    }
    for_each_node(graph.body, [&](const Node& node) {
        if (std::holds_alternative<ExternCall>(node.work)) {
            for (const Effect& effect : node.effects) fixed.insert(effect.buffer);
        }
        const auto* launch = std::get_if<Launch>(&node.work);
        if (!launch) return;
        for (const Touch& touch : launch->footprint->touches) {
            // Only its type bounds an index that comes from data, and no room is kept for that.
            const bool stays_inside =
                touch.stray_bytes == 0 || (touch.stray_bytes >= INT32_MAX && graph.stray_bytes == 0);
            const bool is_ordinary =
                (touch.access->is_plain || touch.access->is_atomic) && touch.access->alignment <= widest_access;
            if (touch.buffer && !(stays_inside && is_ordinary)) fixed.insert(*touch.buffer);
        }
    });
    return fixed;
}

class Forwarder {
public:
    explicit Forwarder(Graph& graph) : graph_(graph) {}

    void forward(Body& body) {
        uses_.clear();
        dropped_.assign(body.nodes.size(), false);
        for (size_t node = 0; node < body.nodes.size(); ++node) {
            for (const Effect& effect : body.nodes[node].effects) {
                uses_[effect.buffer].all.insert(node);
                if (effect.writes) uses_[effect.buffer].writes.insert(node);
            }
        }
        for (size_t node = 0; node < body.nodes.size(); ++node) {
            const std::optional<Transfer> copy = transfer_at(body, node);
            if (copy && copy->to.buffer != copy->from.buffer && !forward_upload(body, node, *copy))
                forward_download(body, node, *copy);
        }
        std::vector<Node> kept;
        for (size_t node = 0; node < body.nodes.size(); ++node) {
            if (!dropped_[node]) kept.push_back(std::move(body.nodes[node]));
        }
        body.nodes = std::move(kept);
    }

    std::map<BufferId, Expr> new_addresses() const {
        std::map<BufferId, Expr> addresses;
        for (const auto& [temporary, target] : moved_) {
            const auto [buffer, offset] = resolved(target);
            addresses[temporary] = graph_.exprs.offset(graph_.exprs.address(buffer), graph_.exprs.integer(offset));
        }
        return addresses;
    }

private:
    /// Positions in the list.
    struct Uses {
        std::set<size_t> all, writes;
    };

    static bool any_within(const std::set<size_t>& positions, size_t first, size_t last) {
        const auto next = positions.lower_bound(first);
        return next != positions.end() && *next <= last;
    }

    Place resolved(Place place) const {
        for (auto next = moved_.find(place.buffer); next != moved_.end(); next = moved_.find(place.buffer))
            place = {next->second.buffer, next->second.offset + place.offset};
        return place;
    }

    std::optional<Transfer> transfer_at(const Body& body, size_t node) const {
        const std::optional<Transfer> copy = transfer_of(graph_, body.nodes[node]);
        return copy ? std::optional(Transfer{resolved(copy->to), resolved(copy->from), copy->bytes}) : std::nullopt;
    }

    /// Whether `bytes` are the whole of a temporary of this list, which could lie at `target` instead.
    bool can_move(const Body& body, BufferId temporary, uint64_t bytes, Place target) {
        const Buffer &own = graph_.buffers[temporary], &other = graph_.buffers[target.buffer];
        if (own.kind != BufferKind::temporary || own.home != body.id || own.escapes || own.bytes != bytes ||
            target.offset % array_alignment != 0)
            return false;
        if (!fixed_) fixed_ = find_fixed_buffers(graph_);
        if (fixed_->contains(temporary)) return false;
        if (other.kind != BufferKind::argument)
            return other.kind == BufferKind::temporary || other.kind == BufferKind::state;
        const Parameter& parameter = graph_.parameters[other.index];
        const auto is_fixed = [&](Expr extent) { return graph_.exprs.as_integer(extent).has_value(); };
        return !parameter.declaration.host &&
               start_alignment(graph_, target.buffer) >= std::min<uint64_t>(widest_access, std::bit_floor(bytes)) &&
               std::ranges::all_of(parameter.extents, is_fixed);
    }

    /// The copy alone writes the temporary, and its source doesn't change while that is in use.
    bool forward_upload(const Body& body, size_t node, const Transfer& copy) {
        const Uses &own = uses_[copy.to.buffer], &other = uses_[copy.from.buffer];
        if (own.writes.size() != 1 || *own.all.begin() != node || any_within(other.writes, node, *own.all.rbegin()) ||
            !can_move(body, copy.to.buffer, copy.bytes, copy.from))
            return false;
        move(copy.to.buffer, copy.from);
        drop(node, copy.from.buffer);
        return true;
    }

    /// Nothing uses the destination while the temporary is being made, but perhaps to upload its first contents; and
    /// afterwards the two stay equal.
    void forward_download(const Body& body, size_t node, const Transfer& copy) {
        const Uses &own = uses_[copy.from.buffer], &other = uses_[copy.to.buffer];
        const size_t first = *own.all.begin(), last = *own.all.rbegin();
        if (first == node) return;
        const std::optional<Transfer> start = transfer_at(body, first);
        const bool is_round_trip =
            start && start->from == copy.to && start->to == copy.from && start->bytes == copy.bytes;
        if (any_within(other.all, is_round_trip ? first + 1 : first, node - 1) || any_within(own.writes, node, last) ||
            any_within(other.writes, node + 1, last) || !can_move(body, copy.from.buffer, copy.bytes, copy.to))
            return;
        move(copy.from.buffer, copy.to);
        drop(node, copy.to.buffer);
        if (is_round_trip) drop(first, copy.to.buffer);
    }

    void move(BufferId temporary, Place target) {
        uses_[target.buffer].all.merge(uses_[temporary].all);
        uses_[target.buffer].writes.merge(uses_[temporary].writes);
        moved_[temporary] = target;
    }

    void drop(size_t copy, BufferId buffer) {
        uses_[buffer].all.erase(copy);
        uses_[buffer].writes.erase(copy);
        dropped_[copy] = true;
        ++graph_.statistics["copies forwarded"];
    }

    Graph& graph_;
    std::optional<std::set<BufferId>> fixed_;
    std::map<BufferId, Place> moved_;
    std::map<BufferId, Uses> uses_;
    std::vector<bool> dropped_;
};

}  // namespace

void forward_copies(Graph& graph) {
    Forwarder forwarder(graph);
    for_each_body(graph.body, [&](Body& body) { forwarder.forward(body); });
    const std::map<BufferId, Expr> addresses = forwarder.new_addresses();
    if (addresses.empty()) return;
    move_addresses(graph, addresses);
    analyse_new_nodes(graph, graph.body.nodes);
}

}  // namespace cgc::passes
