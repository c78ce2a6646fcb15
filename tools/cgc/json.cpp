#include "tools/cgc/json.hpp"

#include <nlohmann/json.hpp>

#include "runtime/profiler/summary.hpp"

namespace cgc::command {
namespace {

using Json = nlohmann::ordered_json;
using format::NodeKind;
using format::Op;
using format::Scalar;

std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

Json number(Scalar value) {
    if (format::is_floating(value.type))
        return std::isfinite(value.as_double()) ? Json::parse(arrays::to_text(value)) : Json();
    return format::is_signed(value.type) ? Json(value.as_integer()) : Json(value.bits);
}

/// Each expression with the parameters at their defaults, or a bounded size without one at its bound; else null.
std::vector<Json> default_values(const format::Image& image, const std::vector<format::Expression>& expressions) {
    std::vector<Scalar> values;
    std::vector<Json> result;
    for (const format::Expression& expression : expressions) {
        Scalar value{expression.type, expression.immediate};
        bool known = expression.op == Op::constant;
        if (expression.op == Op::parameter) {
            const format::Parameter& parameter = image.parameters[expression.index];
            known = !parameter.value.empty() || parameter.kind == format::ParameterKind::bounded_size;
            value = parameter.value.empty()
                        ? Scalar::from_integer(expression.type, parameter.bound)
                        : Scalar::from_bytes(expression.type, &parameter.value[expression.immediate]);
        } else if (expression.op >= Op::convert) {
            std::array<Scalar, 3> operands{};
            known = true;
            for (int at = 0; at < format::operand_count(expression.op, expression.index); ++at) {
                operands[at] = values[expression.operands[at]];
                known &= !result[expression.operands[at]].is_null();
            }
            value = format::apply(expression.op, expression.index, expression.type, operands);
        }
        values.push_back(value);
        result.push_back(known ? number(value) : Json());
    }
    return result;
}

Json parameters_json(const format::Image& image) {
    constexpr const char* kinds[] = {"size", "bounded_size", "scalar", "in", "out", "inout"};
    const std::vector<Json> extents = default_values(image, image.extents);
    Json list = Json::array();
    for (const format::Parameter& parameter : image.parameters) {
        Json json = {
            {"name", parameter.name}, {"kind", kinds[static_cast<int>(parameter.kind)]}, {"type", parameter.type.name}};
        if (!parameter.value.empty() && parameter.type.scalar && parameter.type.lanes == 1) {
            json["value"] = number(Scalar::from_bytes(*parameter.type.scalar, parameter.value.data()));
        }
        if (parameter.kind == format::ParameterKind::bounded_size) json["bound"] = parameter.bound;
        if (parameter.kind >= format::ParameterKind::in) json["shape"] = Json::array();
        for (const format::ExprIndex extent : parameter.extents) json["shape"].push_back(extents[extent]);
        if (parameter.host) json["host"] = true;
        list.push_back(std::move(json));
    }
    return list;
}

/// Numbers the nodes as `Graph::nodes` does.
Json nodes_json(const std::vector<format::Node>& nodes, const std::vector<Json>& values, uint32_t& next_id) {
    Json list = Json::array();
    for (const format::Node& node : nodes) {
        Json json = {{"id", next_id++},
                     {"kind", profiler::kind_name(static_cast<NodeInfo::Kind>(node.kind))},
                     {"name", node.name},
                     {"lines", node.lines},
                     {"deps", Json::array()}};
        for (const format::Dependency& dependency : node.dependencies) {
            json["deps"].push_back(list[dependency.node]["id"]);
            if (dependency.programmatic) json["programmatic_deps"].push_back(list[dependency.node]["id"]);
        }
        if (node.kind == NodeKind::kernel) {
            json["grid"] = Json::array({values[node.grid[0]], values[node.grid[1]], values[node.grid[2]]});
            json["block"] = node.block;
            json["shared_bytes"] = node.shared_bytes;
            if (node.cooperative) json["cooperative"] = true;
            if (node.cluster_blocks != 0) json["cluster_blocks"] = node.cluster_blocks;
        }
        if (node.kind == NodeKind::memcpy) json["bytes"] = values[node.count];
        if (node.kind == NodeKind::memset) json["count"] = values[node.count];
        for (const auto& body : node.bodies) json["bodies"].push_back(nodes_json(body, values, next_id));
        list.push_back(std::move(json));
    }
    return list;
}

Json heading(const Graph& graph) { return {{"graph", graph.program().name()}, {"device", graph.device().info().name}}; }

Json timing_json(const Timing& timing) {
    return {{"median_us", timing.quantile(0.5)},
            {"min_us", timing.quantile(0)},
            {"p10_us", timing.quantile(0.1)},
            {"p90_us", timing.quantile(0.9)},
            {"launches", timing.samples.size()}};
}

}  // namespace

std::string graph_json(const format::Image& image) {
    const format::Variant& variant = image.variants.front();
    uint32_t next_id = 0;
    return dump({{"graph", image.name},
                 {"architecture", variant.architecture},
                 {"parameters", parameters_json(image)},
                 {"temp_bytes", variant.temporary_bytes},
                 {"state_bytes", variant.state_bytes},
                 {"host_bytes", variant.host_bytes},
                 {"nodes", nodes_json(variant.nodes, default_values(image, variant.expressions), next_id)}});
}

std::string outputs_json(const Graph& graph, const std::vector<Output>& outputs) {
    Json json = heading(graph);
    json["outputs"] = Json::object();
    for (const auto& [name, array, paths] : outputs) {
        Json& entry = json["outputs"][name] = {{"type", array.type.name}, {"shape", array.shape}, {"files", paths}};
        if (!array.type.scalar) continue;
        const arrays::Statistics statistics = arrays::statistics(array);
        if (statistics.least) {
            entry.update(
                {{"min", number(*statistics.least)}, {"max", number(*statistics.most)}, {"mean", statistics.mean}});
        }
        entry["nans"] = statistics.nans;
        entry["first"] = Json::array();
        for (size_t index = 0; index < std::min(array.value_count(), arrays::shown_values); ++index) {
            entry["first"].push_back(number(array.value(index)));
        }
    }
    return dump(json);
}

std::string timings_json(const Graph& graph, const std::vector<Timing>& levels, const Timing& copy,
                         uint64_t moved_bytes) {
    Json json = heading(graph);
    for (const Timing& level : levels) {
        Json entry = {{"level", &level - levels.data()}, {"nodes", level.nodes}, {"temp_bytes", level.temporary_bytes}};
        entry.update(timing_json(level));
        entry["differences"] = level.differences;
        if (level.name == "tuned") {
            entry.erase("level");
            json["tuned"] = std::move(entry);
        } else {
            json["levels"].push_back(std::move(entry));
        }
    }
    json["copy"] = timing_json(copy);
    json["copy"]["moved_bytes"] = moved_bytes;
    return dump(json);
}

std::string tuning_json(const Graph& graph, const tune::Findings& findings, const std::string& path) {
    Json json = heading(graph);
    json.update({{"schedule", path},
                 {"best", findings.best},
                 {"complete", findings.is_complete},
                 {"duplicates", findings.duplicates}});
    for (const tune::Trial& trial : findings.trials) {
        json["plans"].push_back({{"choices", trial.choices},
                                 {"median_us", trial.refusal.empty() ? Json(trial.microseconds) : Json()},
                                 {"refusal", trial.refusal.empty() ? Json() : Json(trial.refusal)}});
    }
    return dump(json);
}

}  // namespace cgc::command
