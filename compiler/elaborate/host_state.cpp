// The evaluator of host code lasts from one call to the next. This keeps it in step with the graph, and does what it
// asks of the graph.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"
#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/gpus.hpp"

namespace cgc::elaborate {

void Elaborator::with_host(const std::function<void(host::Evaluator&)>& action) {
    if (!host_)
        host_ = std::make_shared<host::Evaluator>(builder_, host_space_, static_cast<GraphWriter&>(*this), plans_.host);
    // A call of one of cgc's own externs comes back here.
    const ScopedValue outer(host_->memory, host_memory());
    action(*host_);
    const host::Memory& before = host_memory();
    if (host_->memory != before) variables().host_state() = host_space_.add_state(std::move(host_->memory));
}

Value Elaborator::for_device(Value value) {
    if (host_ && plans_.host.stores_host_pointers && is_pointer(*value.type) && known(exprs_, value) == Known::device)
        with_host([&](host::Evaluator& host) { value.leaves[0] = host.on_device(value.expr()); });
    const auto leads_to_host = [&](Expr leaf) { return host_space_.points_into(host_memory(), leaf); };
    if (host_ && std::ranges::any_of(value.leaves, leads_to_host))
        with_host([&](host::Evaluator& host) { value = host.for_kernel(std::move(value)); });
    return value;
}

void Elaborator::warn_of_host_code(SourceRange where, std::string message) {
    host_->warnings.push_back({where, std::move(message), {}, true});
}

void Elaborator::start_host_code() {
    try {
        if (!plans_.host.globals_on_device.empty())
            with_host([](host::Evaluator& host) { host.move_planned_globals(); });
    } catch (const Rejection& rejection) {
        report(rejection);
    }
}

void Elaborator::finish_host_code() {
    if (!host_ || failures_ > 0) return;
    std::set<Expr> ends(frame_->host_states_at_returns.begin(), frame_->host_states_at_returns.end());
    ends.insert(variables().host_state());
    ends.erase(unset);
    for (const Expr end : ends) {
        variables().host_state() = end;
        try {
            with_host([](host::Evaluator& host) { host.check_globals(); });
        } catch (const Rejection& rejection) {
            report(rejection);
        }
    }
    errors_.insert(errors_.end(), host_->warnings.begin(), host_->warnings.end());
}

void Elaborator::check_writable(const Value& pointer) {
    variables().check_writable(pointer, builder_.origin.range);
    if (!builder_.buffer_of(pointer.expr()) && builder_.may_be_constant_memory(pointer.expr()))
        builder_.need(pointer.expr(), Known::launch, builder_.origin.range, "a place in constant memory");
}

void Elaborator::write_call(const std::string& file, const std::string& name, const std::vector<Expr>& arguments) {
    Module& library = program_.built_in_module(file);
    const Callable callee = library.callables.at(name);
    const std::vector<syntax::Parameter> parameters = callee.parameters();
    LooseExpression& written = library.expansions[name];
    if (written.text.empty()) {
        std::vector<std::string_view> names;
        names.reserve(parameters.size());
        for (const syntax::Parameter& parameter : parameters) names.push_back(parameter.name.text);
        written.text = fmt::format("{}({})", name, fmt::join(names, ", "));
        written.parsed = syntax::parse(written.text, syntax::Goal::expression);
    }
    const syntax::Call call(written.parsed.tree);
    const ScopedValue where(expansion_, builder_.origin.range);
    const Variables::Scope scope(variables());
    for (size_t i = 0; i < parameters.size(); ++i) {
        // One element may be given by its value.
        const bool is_memory = !parameters[i].keyword.empty() && parameters[i].keyword != "size";
        const bool is_array = is_memory && !format::is_floating(exprs_.type(arguments[i]));
        const TypeRef type = is_array ? kernels::pointer_to(library.find_type(std::string(parameters[i].type->text)))
                                      : type_of(exprs_.type(arguments[i]));
        variables().declare({.name = &call.arguments[i], .declaration = builder_.origin.range},
                            Value{type, {arguments[i]}});
    }
    call_graph(call, callee);
}

int64_t Elaborator::device_figure(std::string_view name) const {
    const format::GpuDescription gpu = describe_gpu(request_, target_.architecture);
    const std::map<std::string_view, int64_t> figures{{"architecture", target_.architecture},
                                                      {"multiprocessors", gpu.multiprocessors},
                                                      {"threads", gpu.threads_per_multiprocessor},
                                                      {"blocks", gpu.blocks_per_multiprocessor},
                                                      {"registers", gpu.registers_per_multiprocessor},
                                                      {"shared_bytes", gpu.shared_bytes_per_multiprocessor},
                                                      {"block_shared_bytes", most_shared_bytes(target_.architecture)},
                                                      {"cache_bytes", gpu.cache_bytes}};
    return figures.at(name);
}

}  // namespace cgc::elaborate
