// The compiled graph's parameters, and calls of graphs and externs.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "compiler/elaborate/elaborator.hpp"
#include "runtime/format/byte_classes.hpp"

namespace cgc::elaborate {
namespace {

using format::ParameterKind;
using syntax::Parameter;

ParameterKind kind_of(const Parameter& parameter) {
    const std::string_view word = parameter.keyword;
    if (word.empty()) return ParameterKind::scalar;
    if (word == "size") return parameter.bound ? ParameterKind::bounded_size : ParameterKind::fixed_size;
    return word == "in" ? ParameterKind::in : word == "out" ? ParameterKind::out : ParameterKind::inout;
}

bool is_size(const Parameter& parameter) { return kind_of(parameter) <= ParameterKind::bounded_size; }
bool is_memory(const Parameter& parameter) { return kind_of(parameter) >= ParameterKind::in; }

/// Arrays come last, since their extents may use any size.
std::vector<uint32_t> binding_order(const std::vector<Parameter>& parameters) {
    std::vector<uint32_t> order;
    for (const bool arrays : {false, true}) {
        for (uint32_t i = 0; i < parameters.size(); ++i) {
            if (is_memory(parameters[i]) == arrays) order.push_back(i);
        }
    }
    return order;
}

std::vector<std::byte> bytes_of(const ir::ExprPool& exprs, const Value& value) {
    std::vector<std::byte> bytes(value.type->size);
    const std::vector<kernels::Leaf> leaves = kernels::leaves(*value.type);
    for (size_t i = 0; i < leaves.size(); ++i) {
        const uint64_t bits = exprs.as_constant(value.leaves[i])->bits;
        std::memcpy(&bytes[leaves[i].offset], &bits, format::size_of(leaves[i].type));
    }
    return bytes;
}

/// A number as people type it on a command line, where 010 is ten and inf is a number.
std::optional<Value> plain_number(ir::ExprPool& exprs, const std::string& text, const Type& type) {
    const auto read = [&](auto& number) {
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
        return error == std::errc{} && end == text.data() + text.size();
    };
    if (int64_t number = 0; read(number)) return Value{type_of(ScalarType::i64), {exprs.integer(number)}};
    if (uint64_t number = 0; read(number))
        return Value{type_of(ScalarType::u64), {exprs.constant({ScalarType::u64, number})}};
    double number = 0;
    if (!read(number)) return std::nullopt;
    const ScalarType scalar =
        is_integer(type) &&
                number == static_cast<double>(format::Scalar::from_double(ScalarType::i64, number).as_integer())
            ? ScalarType::i64
            : ScalarType::f64;
    return Value{type_of(scalar), {exprs.constant(format::Scalar::from_double(scalar, number))}};
}

/// Refuses what is valid C++, but hardly what the user means.
void check_typed_value(const Node& node, const Type& type, bool has_fraction, SourceRange where) {
    if (node.kind == Kind::binary) {
        for (const auto& [left, op, right] : syntax::Binary(node).operations()) {
            if (op.text == ",") reject(where, "write a number without commas, and a fraction with a point");
            if (op.text == "^") reject(where, "'^' is not a power; write a power of two as 1<<10");
            if (op.text == "/" && !has_fraction && is_scalar(type) && format::is_floating(type.scalar))
                reject(where, "this would divide integers; write a fraction as 1.0/3");
        }
    }
    for (const Node& child : node.children) check_typed_value(child, type, has_fraction, where);
}

void collect_labels(const Module& module, const Node& node, std::map<std::string_view, const Node*>& labels) {
    if (node.kind == Kind::labelled) {
        const Node& label = syntax::Labelled(node).label;
        const Node* first = labels.try_emplace(label.text, &label).first->second;
        if (first != &label) {
            reject(module.range(label), fmt::format("the label '{}' is used twice", label.text),
                   {{module.range(*first), "the first use is here"}});
        }
    }
    for (const Node& child : node.children) {
        if (child.kind >= Kind::block) collect_labels(module, child, labels);
    }
}

/// The buffers that only `in` parameters lead to, or plain pointers to the caller's inputs. Any code may name a
/// `__device__` variable.
std::set<ir::BufferId> inputs_of(Builder& builder, Variables& caller, const std::vector<Parameter>& parameters,
                                 const std::vector<Value>& arguments) {
    std::set<ir::BufferId> inputs, others;
    for (size_t i = 0; i < parameters.size(); ++i) {
        for (const Expr leaf : arguments[i].leaves) {
            const bool is_input = kind_of(parameters[i]) == ParameterKind::in ||
                                  (!is_memory(parameters[i]) && is_pointer(*arguments[i].type) &&
                                   (arguments[i].shape.read_only || caller.is_input(leaf)));
            if (const std::optional<ir::BufferOffset> place = builder.exprs.split(leaf)) {
                const bool is_variable = builder.buffer_of(leaf)->kind == ir::BufferKind::variable;
                (is_input && !is_variable ? inputs : others).insert(place->buffer);
            } else if (!is_input) {
                for (const Expr address : builder.exprs.find(leaf, Op::address))
                    others.insert(builder.exprs[address].index);
            }
        }
    }
    std::erase_if(inputs, [&](ir::BufferId buffer) { return others.contains(buffer); });
    return inputs;
}

bool has_plain_members(const Type& type) {
    const auto is_plain = [](const kernels::Field& field) {
        return field.offset % field.type->alignment == 0 && has_plain_members(*field.type);
    };
    return is_array(type) ? has_plain_members(*type.element)
                          : !type.is_opaque && std::ranges::all_of(type.fields, is_plain);
}

/// What the runtime needs in order to pass a struct as the host's compiler would.
std::vector<std::byte> byte_classes(const Type& type, SourceRange where) {
    constexpr uint64_t most_register_bytes = 16;
    if (type.size <= most_register_bytes && !has_plain_members(type))
        reject(where, fmt::format("an extern can't take '{}' by value, since it holds a union, bit-fields or packed "
                                  "members; pass its members, or an array",
                                  type.spelling));
    std::vector<std::byte> classes(type.size, format::padding_byte);
    for (const kernels::Leaf& leaf : kernels::leaves(type)) {
        // To the host, half and bfloat16 are structs that hold an integer.
        const bool is_floating = leaf.type == ScalarType::f32 || leaf.type == ScalarType::f64;
        std::fill_n(classes.begin() + leaf.offset, format::size_of(leaf.type),
                    is_floating ? format::floating_byte : format::integer_byte);
    }
    return classes;
}

bool same_signature(const format::Extern& a, const format::Extern& b) {
    return a.host == b.host && std::ranges::equal(a.parameters, b.parameters, [](const auto& x, const auto& y) {
               return x.kind == y.kind && x.type.name == y.type.name && x.value == y.value;
           });
}

}  // namespace

Elaborator::Frame::Frame(Elaborator& owner, Callable callable, CallPath path, const Frame* caller, SourceRange call)
    : callable(callable),
      path(path),
      caller(caller),
      call(call),
      variables(owner.builder_, owner.host_space_, owner.plans_.spills) {}

ir::Graph Elaborator::run(Diagnostics& diagnostics) {
    Frame frame(*this, program_.graph, 0, nullptr, {});
    frame_ = &frame;
    const std::vector<Parameter> parameters = frame.callable.parameters();
    builder_.graph.name = frame.callable.name().text;
    builder_.origin.range = range(frame.callable.name());

    std::vector<std::string> settable;
    for (const Parameter& parameter : parameters) {
        if (!is_memory(parameter)) settable.emplace_back(parameter.name.text);
    }
    for (const auto& [name, value] : request_.values) {
        if (std::ranges::find(settable, name) != settable.end()) continue;
        reject(range(frame.callable.name()), fmt::format("'{}' has no size or scalar called '{}'{}",
                                                         builder_.graph.name, name, did_you_mean(name, settable)));
    }
    try {
        const std::vector<uint32_t> places = place_parameters(parameters);
        for (const uint32_t i : binding_order(parameters)) {
            try {
                if (parameters[i].length)
                    declare_list_parameter(parameters[i], places[i], places[i + 1]);
                else
                    declare_parameter(parameters[i], places[i]);
            } catch (const Rejection& rejection) {
                report(rejection);
                const Node& name = parameters[i].name;
                if (!variables().find(name.text)) variables().declare({&name, range(name)});
            }
        }
        start_host_code();
        run_body();
        finish_host_code();
    } catch (LimitReached& limit) {
        errors_.push_back(std::move(limit.diagnostic));
    }
    if (builder_.has_late_spill) throw Retry{};
    diagnostics.report(Rejection{errors_});
    return std::move(builder_.graph);
}

std::vector<format::DeclaredParameter> Elaborator::signature() {
    Frame frame(*this, program_.graph, 0, nullptr, {});
    frame_ = &frame;
    const std::vector<Parameter> parameters = frame.callable.parameters();
    std::vector<format::DeclaredParameter> result;
    for (const Parameter& parameter : parameters) {
        const format::Parameter described = describe(parameter);
        result.push_back({described.name, described.kind, described.type, parameter.value != nullptr});
        result.back().host = described.host;
        const auto lone_size = [&](const Node* extent) {
            const std::string_view text = extent ? extent->text : "";
            const auto is_that_size = [&](const Parameter& other) { return is_size(other) && other.name.text == text; };
            return std::string(std::ranges::any_of(parameters, is_that_size) ? text : "");
        };
        const auto written = [](const Node* node) { return std::string(node ? node->text : ""); };
        for (const Node& clause : parameter.extents) {
            result.back().extents.push_back(lone_size(syntax::Clause(clause).expression));
            result.back().written_extents.push_back(written(syntax::Clause(clause).expression));
        }
        result.back().written_length = written(parameter.length);
        result.back().written_default = written(parameter.value);
        if (parameter.length) result.back().list_length = lone_size(parameter.length);
    }
    return result;
}

TypeRef Elaborator::parameter_type(const Parameter& parameter) {
    if (is_size(parameter)) return type_of(ScalarType::i64);
    const Node& written = *parameter.type;
    TypeRef type = resolve_type(written);
    // Only the application's arrays, and an extern's, have effects that must be declared.
    const bool is_inlined = frame_->caller && !frame_->callable.is_extern();
    if (!is_memory(parameter) && ((is_pointer(*type) && !is_inlined) || !parameter.extents.empty()))
        reject(range(parameter.whole),
               fmt::format("an array needs a direction and its extents, as in 'in float {}[n]'", parameter.name.text));
    if (parameter.length && frame_->callable.is_extern())
        reject(range(parameter.whole), "an extern can't take a list; call it for each array");
    if (type->size == 0 || !type->is_trivially_copyable)
        reject(range(written), fmt::format("'{}' is not a complete, trivially copyable type", type->spelling));
    if (parameter.initialiser && is_memory(parameter) && !frame_->caller)
        reject(range(*parameter.initialiser), "an array parameter can't have a default, unless its graph is called");
    return type;
}

format::Parameter Elaborator::describe(const Parameter& parameter) {
    const TypeRef type = parameter_type(parameter);
    format::ElementType element{type->spelling, static_cast<uint32_t>(type->size), type->alignment};
    if (is_scalar(*type)) element.scalar = type->scalar;
    if (type->is_vector) {
        const std::vector<kernels::Leaf> lanes = kernels::leaves(*type);
        element.scalar = lanes.front().type;
        element.lanes = lanes.size();
    }
    return {std::string(parameter.name.text), kind_of(parameter), std::move(element), parameter.is_host};
}

/// Has no type if neither the request nor the declaration gives one.
Value Elaborator::initial_value(const Parameter& parameter, const TypeRef& type) {
    const Node& name = parameter.name;
    const auto checked = [&](const Value& value, SourceRange where) {
        for (const Expr leaf : value.leaves) builder_.need(leaf, Known::compile_time, where, "a parameter's value");
        return value;
    };
    const auto given = request_.values.find(std::string(name.text));
    if (given == request_.values.end()) {
        const Node* written = parameter.value;
        return written ? checked(initialise(*written, type, Conversion::checked), range(*written)) : Value{};
    }
    const std::string& text = given->second;
    try {
        const ScopedValue inside(expansion_, range(name));
        std::optional<Value> value = plain_number(exprs_, text, *type);
        if (!value) {
            const syntax::Parsed parsed = syntax::parse(text, syntax::Goal::expression);
            if (!parsed.errors.empty() || assigns(parsed.tree)) reject(range(name), "it is not a number");
            check_typed_value(parsed.tree, *type, text.find('.') != std::string::npos, range(name));
            value = parsed.tree.kind == Kind::braces ? initialise(parsed.tree, type, Conversion::checked)
                                                     : evaluate(parsed.tree);
        }
        if (is_integer(*type) && !is_integer(*value->type)) reject(range(name), "it must be an integer");
        const bool is_enumerator = type->is_enum && is_integer(*value->type);
        const Conversion how = is_enumerator ? Conversion::cast : Conversion::checked;
        Value result = checked(convert(builder_, *value, type, range(name), how), range(name));
        const auto is_infinite = [&](const Value& number) {
            return is_scalar(*number.type) &&
                   std::isinf(exprs_.as_constant(number.expr()).value_or(format::Scalar{}).as_double());
        };
        if (is_infinite(result) && !is_infinite(*value))
            reject(range(name), fmt::format("it doesn't fit in '{}'", type->spelling));
        return result;
    } catch (Rejection& rejection) {
        for (Diagnostic& diagnostic : rejection.diagnostics)
            diagnostic.message = fmt::format("'{}' can't be '{}': {}", name.text, text, diagnostic.message);
        throw;
    }
}

Expr Elaborator::add_argument(const Parameter& parameter, uint32_t index, const Type& element, const Extents& size) {
    const ir::BufferId id = add_buffer(parameter.name, ir::BufferKind::argument, element, size, parameter.is_host);
    ir::Buffer& buffer = builder_.graph.buffers[id];
    buffer.name = builder_.graph.parameters[index].declaration.name;
    buffer.read_only = kind_of(parameter) == ParameterKind::in;
    buffer.index = index;
    builder_.graph.parameters[index].extents = size.extents;
    return exprs_.address(id);
}

void Elaborator::declare_parameter(const Parameter& parameter, uint32_t index) {
    const Node& name = parameter.name;
    const TypeRef type = parameter_type(parameter);
    format::Parameter& declaration = builder_.graph.parameters[index].declaration = describe(parameter);
    if (is_memory(parameter)) {
        const Extents size = extents(parameter.extents, *type);
        Shape shape = size.shape();
        shape.read_only = declaration.kind == ParameterKind::in;
        return declare_array(name, type, add_argument(parameter, index, *type, size), std::move(shape));
    }

    Value value = initial_value(parameter, type);
    if (value.type) declaration.value = bytes_of(exprs_, value);
    const int64_t size = is_size(parameter) && value.type ? *exprs_.as_integer(value.expr()) : 0;
    if (size < 0) reject(range(name), fmt::format("the size '{}' can't be negative, but it is {}", name.text, size));

    if (declaration.kind == ParameterKind::fixed_size) {
        if (!value.type)
            reject(range(name), fmt::format("the size '{0}' has no value; give one, as in {0}=1024", name.text));
    } else if (declaration.kind == ParameterKind::bounded_size) {
        const Node& written = *parameter.bound;
        const Expr bound = this->index(written, "a bound");
        builder_.need(bound, Known::compile_time, range(written), "a bound");
        declaration.bound = *exprs_.as_integer(bound);
        if (declaration.bound < 0) reject(range(written), "a bound can't be negative");
        if (size > declaration.bound)
            reject(range(name),
                   fmt::format("the size '{}' is {}, above its bound of {}", name.text, size, declaration.bound));
        value = {type, {exprs_.parameter(index, 0, ScalarType::i64, ir::Interval{0, declaration.bound})}};
    } else {
        value = {type};
        for (const kernels::Leaf& leaf : kernels::leaves(*type))
            value.leaves.push_back(exprs_.parameter(index, leaf.offset, leaf.type));
    }
    variables().declare({.name = &name, .declaration = range(name), .is_const = is_size(parameter)}, std::move(value));
}

Flow Elaborator::run_body() {
    const Node& body = *syntax::Function(*frame_->callable.declaration).body;
    collect_labels(module(), body, frame_->labels);
    return sequence(body.children);
}

void Elaborator::call_graph(const syntax::Call& call, Callable callee) {
    const std::vector<Parameter> parameters = callee.parameters();
    size_t least = parameters.size();
    while (least > 0 && parameters[least - 1].value) --least;
    check_argument_count(call, least, parameters.size());
    for (const Frame* frame = frame_; frame; frame = frame->caller) {
        if (frame->callable.declaration == callee.declaration)
            reject(range(call.callee),
                   fmt::format("'{}' calls itself, and graphs can't be recursive", call.callee.text));
    }
    const CallPath path = plans_.calls.try_emplace({&call.whole, frame_->path}, plans_.calls.size() + 1).first->second;
    Frame frame(*this, callee, path, frame_, range(call.callee));

    std::vector<Value> arguments(parameters.size());
    std::vector<Expr> bytes(parameters.size(), exprs_.integer(0));
    for (const uint32_t i : binding_order(parameters)) {
        // A default means what it does where it is written.
        const bool is_passed = i < call.arguments.size();
        std::optional<InFrame> inside;
        if (!is_passed) inside.emplace(*this, frame);
        arguments[i] = bind(parameters[i], is_passed ? call.arguments[i] : *parameters[i].value, frame, bytes[i]);
    }
    if (callee.is_extern()) return call_extern(call, frame, arguments, std::move(bytes));

    frame.variables.inputs = inputs_of(builder_, variables(), parameters, arguments);
    const InFrame inside(*this, frame);
    std::vector<Expr>& states = frame.host_states_at_returns;
    if (run_body().falls_through != builder_.never) states.push_back(variables().host_state());
    const auto is_as_first = [&](Expr state) {
        return state != unset && host_space_.states[state.id] == host_space_.states[states[0].id];
    };
    if (!std::ranges::all_of(states, is_as_first)) {
        reject(frame.call,
               fmt::format("'{}' changes host objects or globals, and also has a 'return' that isn't decided at "
                           "compile time; use 'if' instead",
                           call.callee.text));
    }
    variables().host_state() = states.back();
}

Value Elaborator::array_argument(const Node& argument, const Parameter& parameter, const TypeRef& type) {
    const SourceRange where = range(argument);
    const bool only_reads = kind_of(parameter) == ParameterKind::in;
    const TypeRef pointer_type = kernels::pointer_to(type, true);
    const Place given =
        argument.kind == Kind::braces ? Place::of(initialise(argument, type, Conversion::checked)) : place(argument);
    const bool is_element = parameter.extents.empty() &&
                            (same_type(*given.type, *type) || (!is_pointer(*given.type) && !is_array(*given.type)));
    Value pointer;
    if (!is_element) {
        pointer = variables().read(given, where);
    } else if (same_type(*given.type, *type) &&
               (only_reads ? variables().is_in_memory(given) : given.in != Place::In::value)) {
        pointer = variables().address(given, where);
    } else if (only_reads) {
        // A copy leaves the caller's variable known as early as it was.
        pointer = {
            pointer_type,
            {builder_.add_temporary(std::string(parameter.name.text), *type, where, builder_.position.region->id)}};
        builder_.store(pointer.expr(),
                       for_device(convert(builder_, variables().read(given, where), type, where, Conversion::checked)),
                       where);
    } else {
        reject(where, fmt::format("'{}' is written, so it needs a variable or an element of type '{}'",
                                  parameter.name.text, type->spelling));
    }
    pointer = for_device(std::move(pointer));
    if (!only_reads && is_pointer(*pointer.type)) variables().check_writable(pointer, where);
    return convert(builder_, pointer, pointer_type, where);
}

Value Elaborator::bind(const Parameter& parameter, const Node& argument, Frame& callee, Expr& bytes) {
    const auto in_callee = [&](const auto& action) {
        const InFrame inside(*this, callee);
        return action();
    };
    const Node& name = parameter.name;
    const SourceRange where = range(argument);
    const TypeRef type = in_callee([&] { return parameter_type(parameter); });

    if (parameter.length) return bind_list(parameter, argument, callee, type);
    if (is_memory(parameter)) {
        Value pointer = array_argument(argument, parameter, type);
        builder_.stabilise(pointer.leaves);
        const Extents size = in_callee([&] { return extents(parameter.extents, *type); });
        if (!exprs_.as_integer(pointer.expr())) bytes = size.bytes;
        builder_.require_room(pointer.expr(), bytes, where, fmt::format("the parameter '{}'", name.text));
        Shape shape = size.shape();
        shape.read_only = kind_of(parameter) == ParameterKind::in;
        in_callee([&] { declare_array(name, type, pointer.expr(), shape); });
        return pointer;
    }

    Value value = initialise(argument, type, Conversion::checked);
    if (callee.callable.is_extern()) value = for_device(std::move(value));
    if (is_size(parameter)) {
        builder_.need(value.expr(), Known::launch, where, "a size");
        builder_.require(exprs_.binary(Op::less_equal, exprs_.integer(0), value.expr()), where,
                         [&] { return fmt::format("the size '{}' can't be negative", name.text); });
    }
    if (const Node* written = parameter.bound) {
        const Expr bound = in_callee([&] { return index(*written, "a bound"); });
        builder_.require(exprs_.binary(Op::less_equal, value.expr(), bound), where, [&] {
            return fmt::format("the size '{}' is above its bound of {}", name.text, written->text);
        });
    }
    in_callee([&] {
        // What a pointer that can change points to is judged at each write.
        variables().declare({.name = &name, .declaration = range(name), .is_const = is_size(parameter)},
                            Value{value.type, value.leaves});
    });
    return value;
}

void Elaborator::call_extern(const syntax::Call& call, Frame& callee, const std::vector<Value>& arguments,
                             std::vector<Expr> bytes) {
    const std::vector<Parameter> parameters = callee.callable.parameters();
    format::Extern declaration{std::string(call.callee.text), syntax::Function(*callee.callable.declaration).is_host};
    if (declaration.host) builder_.need_no_control_flow(range(call.callee), "a host function");

    std::vector<SourceRange> ranges;
    for (size_t i = 0; i < parameters.size(); ++i) {
        ranges.push_back(range(i < call.arguments.size() ? call.arguments[i] : call.callee));
        for (const Expr leaf : arguments[i].leaves)
            builder_.need(leaf, Known::launch, ranges[i], "an extern's argument");
        const bool is_on_host = is_memory(parameters[i]) && (declaration.host || parameters[i].is_host);
        if (is_on_host && builder_.may_be_on_device(arguments[i].expr()))
            reject(ranges[i], fmt::format("'{}' needs a 'host' array here; 'copy' the data to one", declaration.name));
        const InFrame inside(*this, callee);
        declaration.parameters.push_back(describe(parameters[i]));
        declaration.parameters.back().host = is_on_host;
        if (!is_memory(parameters[i]) && !is_scalar(*arguments[i].type))
            declaration.parameters.back().value = byte_classes(*arguments[i].type, range(parameters[i].whole));
    }

    std::vector<format::Extern>& externs = builder_.graph.externs;
    const auto index =
        static_cast<uint32_t>(std::ranges::find(externs, declaration.name, &format::Extern::name) - externs.begin());
    if (index == externs.size()) {
        externs.push_back(declaration);
        builder_.on_roll_back([&externs] { externs.pop_back(); });
    } else if (!same_signature(externs[index], declaration)) {
        reject(callee.callable.module->range(callee.callable.name()),
               fmt::format("another file declares the extern '{}' with different parameters", declaration.name));
    }
    builder_.emit(ir::ExternCall{index, pack(arguments, ranges), std::move(bytes)}, declaration.name);
}

}  // namespace cgc::elaborate
