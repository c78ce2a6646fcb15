#include "compiler/signature/trials.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "compiler/elaborate/elaborator.hpp"
#include "compiler/gpus.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/inputs.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/versions.hpp"

namespace cgc::signature {
namespace {

using Kind = Parameter::Kind;

constexpr uint64_t array_bytes = uint64_t{1} << 47;

/// One text serves every trial, so that Clang reads the file once. Parameter i of the draft is parameter i here.
std::string trial_graph(const Draft& draft) {
    std::vector<std::string> declarations, switches;
    std::string body;
    for (const Parameter& parameter : draft.parameters) {
        const std::string &name = parameter.name, &type = parameter.type->spelling;
        if (parameter.is_memory()) {
            declarations.push_back("inout " +
                                   array_declaration(parameter, fmt::to_string(array_bytes / parameter.type->size)));
        } else if (parameter.kind == Kind::scalar) {
            declarations.push_back(fmt::format("{} {}", type, name));
        } else {
            declarations.push_back(fmt::format("size cgc_size_{} = 0", name));
            switches.push_back(fmt::format("size cgc_is_scalar_{1} = 0, {0} cgc_scalar_{1}", type, name));
            body += fmt::format("{0} {1} = cgc_is_scalar_{1} ? cgc_scalar_{1} : ({0})cgc_size_{1};\n", type, name);
        }
    }
    switches.emplace_back("size cgc_keeps_result = 0");
    declarations.insert(declarations.end(), switches.begin(), switches.end());
    return fmt::format("graph cgc_trial({}) {{\n{}{}\nif (cgc_keeps_result) {} else {};\n}}\n",
                       fmt::join(declarations, ", "), body, fmt::join(draft.preparations, "\n"), draft.statement(),
                       draft.call);
}

class UseFinder {
public:
    UseFinder(ir::Graph& graph, const Draft& draft, Trial& trial) : graph_(graph), draft_(draft), trial_(trial) {}

    /// `written` has the bytes that certainly no longer hold what the caller put there.
    void visit(const ir::Body& body, std::vector<ir::Effect> written) {
        for (const ir::Node& node : body.nodes) {
            ++trial_.work;
            if (const auto* conditional = std::get_if<ir::Conditional>(&node.work)) {
                trial_.work += conditional->trip_count.value_or(0);
                trial_.late_shapes += conditional->is_loop && !conditional->trip_count ? 1 : 0;
                for (const ir::Body& inner : conditional->bodies) visit(inner, written);
                continue;
            }
            const auto* launch = std::get_if<ir::Launch>(&node.work);
            if (launch) note(*launch);
            for (const ir::Effect& effect : node.effects)
                note(effect, launch && launch->footprint->loses_track(), written);
            for (const ir::Effect& write : plan::certain_writes(graph_, node)) {
                if (parameter_of(write.buffer)) written.push_back(write);
            }
            ir::normalise(written);
        }
    }

private:
    std::optional<size_t> parameter_of(ir::BufferId id) const {
        const ir::Buffer& buffer = graph_.buffers[id];
        const bool is_parameter = buffer.kind == ir::BufferKind::argument && buffer.index < draft_.parameters.size();
        return is_parameter ? std::optional<size_t>(buffer.index) : std::nullopt;
    }

    void note(const ir::Launch& launch) {
        const auto is_late = [&](ir::Expr blocks) { return !graph_.exprs.as_integer(blocks); };
        trial_.late_shapes += std::ranges::any_of(launch.grid, is_late) || launch.wanted_shared_bytes ? 1 : 0;
        if (!seen_.insert(launch.footprint.get()).second) return;
        const kernels::Summary& summary = *graph_.kernels[launch.kernel].summary;
        for (const ir::Touch& touch : launch.footprint->touches) {
            const std::optional<size_t> index = touch.buffer ? parameter_of(*touch.buffer) : std::nullopt;
            if (index && touch.access->handles.empty())
                trial_.uses[*index].is_indirect |= kernels::inputs_of(summary, touch.access->address).has_unknown;
        }
    }

    void note(const ir::Effect& effect, bool loses_track, const std::vector<ir::Effect>& written) {
        const std::optional<size_t> index = parameter_of(effect.buffer);
        if (!index || effect.begin >= effect.end) return;
        const Parameter& parameter = draft_.parameters[*index];
        Use& use = trial_.uses[*index];
        const auto begin = static_cast<int64_t>(effect.begin / parameter.type->size);
        use.begin = use.end == 0 ? begin : std::min(use.begin, begin);
        use.end = std::max(use.end, static_cast<int64_t>(ir::ceil_div(effect.end, parameter.type->size)));
        use.is_indirect |= loses_track;
        // A pointer that the analysis lost counts as leading anywhere, but a `const` is still worth believing.
        use.writes |= effect.writes && !(loses_track && parameter.is_const);
        use.reads_contents |= !effect.writes && !ir::covers(written, {effect.buffer, effect.begin, effect.end, true});
    }

    ir::Graph& graph_;
    const Draft& draft_;
    Trial& trial_;
    std::set<const ir::Footprint*> seen_;
};

}  // namespace

format::Request request_with_graph(format::Request request, const std::string& name, const std::string& graph) {
    std::filesystem::path path(request.path);
    request.text = fmt::format("import \"{}\";\n{}", path.filename().string(), graph);
    request.path = path.replace_filename(fmt::format("<graph {}>", name));
    request.first_line = 1;
    request.graph.clear();
    return request;
}

Trials::Trials(const Draft& draft, format::Request request, const kernels::Target& target, Sources& sources,
               std::unique_ptr<kernels::HostUnit> unit)
    : draft_(draft), request_(request_with_graph(std::move(request), draft.name, trial_graph(draft))) {
    for (size_t i = 0; i < draft.parameters.size(); ++i) {
        if (draft.parameters[i].kind == Kind::size) integers_.push_back(i);
    }
    request_.level = 1;  // Every level then has the same signature.
    request_.values.clear();
    program_ = elaborate::load_program(request_, target, sources);
    program_->modules.front().host_unit = std::move(unit);
}

ir::Graph Trials::elaborate_once(const format::Request& request) {
    for (elaborate::Plans plans;;) {
        try {
            Diagnostics diagnostics;
            elaborate::Elaborator elaborator(*program_, plans, request, program_->target);
            ir::Graph graph = elaborator.run(diagnostics);
            if (diagnostics.has_errors()) throw Rejection{elaborator.errors()};
            for (const elaborate::Module& module : program_->modules) graph.units.push_back(module.unit);
            return graph;
        } catch (const elaborate::Retry&) {
            continue;
        }
    }
}

void Trials::analyse(ir::Graph& graph) {
    graph.settings = {request_.level, program_->target, describe_gpu(request_, program_->target.architecture)};
    graph.sources = &program_->sources;
    std::set<std::string> variables;
    for (const ir::Buffer& buffer : graph.buffers) variables.insert(buffer.symbol);
    auto& known = summaries_[variables];
    for (ir::KernelRef& kernel : graph.kernels) kernel.summary = known[kernel.kernel];
    passes::analyse(graph);
    for (const ir::KernelRef& kernel : graph.kernels) known[kernel.kernel] = kernel.summary;
}

/// The user has never seen a trial's text.
void Trials::move_to_function(Diagnostic& diagnostic) const {
    const FileId file = program_->modules.front().file;
    const auto parameter_at = [&](SourceRange range) {
        const auto found = std::ranges::find(draft_.parameters, program_->sources.text(range), &Parameter::name);
        return found == draft_.parameters.end() ? draft_.declaration : found->declaration;
    };
    if (diagnostic.range.file == file) diagnostic.range = parameter_at(diagnostic.range);
    for (Note& note : diagnostic.notes) {
        if (note.range.file == file) note.range = parameter_at(note.range);
    }
    for (const std::string_view prefix : {"cgc_size_", "cgc_scalar_"}) {
        for (size_t at = 0; (at = diagnostic.message.find(prefix)) != std::string::npos;)
            diagnostic.message.erase(at, prefix.size());
    }
}

Trial Trials::run(const std::map<std::string, std::string>& values) {
    format::Request request = request_;
    request.values["cgc_keeps_result"] = draft_.result.empty() ? "0" : "1";
    for (const size_t i : integers_) {
        const Parameter& parameter = draft_.parameters[i];
        if (parameter.kind == Kind::size) request.values["cgc_size_" + parameter.name] = values.at(parameter.name);
        request.values["cgc_is_scalar_" + parameter.name] = parameter.kind == Kind::size ? "0" : "1";
    }
    try {
        ir::Graph graph = elaborate_once(request);
        Trial trial{.sizes = Sizes(draft_.parameters.size()), .uses = std::vector<Use>(draft_.parameters.size())};
        for (const size_t i : integers_) {
            const Parameter& parameter = draft_.parameters[i];
            const std::byte* value = graph.parameters[i].declaration.value.data();
            trial.sizes[i] = format::Scalar::from_bytes(format::ScalarType::i64, value).as_integer();
            if (ir::Interval::of_type(parameter.type->scalar).contains(trial.sizes[i])) continue;
            reject(parameter.declaration, fmt::format("'{}' can't be {}: it doesn't fit in '{}'", parameter.name,
                                                      trial.sizes[i], parameter.type->spelling));
        }
        analyse(graph);
        UseFinder(graph, draft_, trial).visit(graph.body, {});
        return trial;
    } catch (Rejection& rejection) {
        std::erase_if(rejection.diagnostics, [](const Diagnostic& diagnostic) { return diagnostic.is_warning; });
        if (rejection.diagnostics.empty())
            rejection.diagnostics.push_back({draft_.declaration, "this function has an error"});
        for (Diagnostic& diagnostic : rejection.diagnostics) move_to_function(diagnostic);
        return {std::move(rejection.diagnostics)};
    }
}

}  // namespace cgc::signature
