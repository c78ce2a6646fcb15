// A graph's text that only the host's compiler understands becomes a function, which is then evaluated. The variables
// that it mentions are copied into the host's memory before, and back afterwards.
//
//     solver.run(x, 2 * n);
//
//     cgc_entry_0(Solver& solver, float* const& x, void* cgc_result) { constexpr long n = 1000; solver.run(x, 2 * n); }
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"
#include "compiler/elaborate/host_code/evaluator.hpp"
#include "grammar/tokens.hpp"

namespace cgc::elaborate {
namespace {

using host::Object;

/// What a part of something is a part of, or null. Sets `is_dereferenced` if it is reached through a pointer.
const Node* whole_of(const Node& node, bool& is_dereferenced) {
    switch (node.kind) {
        case Kind::member: is_dereferenced |= syntax::Member(node).op.text == "->"; return &syntax::Member(node).object;
        case Kind::subscript: is_dereferenced = true; return &syntax::Subscript(node).array;
        case Kind::assignment: return &syntax::Assignment(node).target;
        case Kind::prefix:
        case Kind::postfix: {
            const syntax::Unary unary(node);
            is_dereferenced |= unary.op.text == "*";
            const bool names_place = unary.op.text == "*" || unary.op.text == "&" || unary.op.text.size() == 2;
            return names_place ? &unary.operand : nullptr;
        }
        default: return nullptr;
    }
}

host::Bytes bytes_of(const Type& type, const Expr* values) {
    host::Bytes bytes;
    for (const kernels::Leaf& leaf : kernels::leaves(type)) {
        if (const Expr value = *values++; value != unset) bytes.push_back({leaf.offset, value});
    }
    return bytes;
}

/// Of an array that C++ has a type for, and that decays to a pointer to its elements.
std::optional<int64_t> fixed_length(const ir::ExprPool& exprs, const Shape& shape) {
    const std::optional<int64_t> length =
        shape.length && shape.row.empty() ? exprs.as_integer(*shape.length) : std::nullopt;
    return length > 0 ? length : std::nullopt;
}

/// Host code sees any other array as a pointer to its elements, and so mustn't measure it, or take its address or a
/// row.
bool needs_extents(const Variable& array, std::string_view text) {
    const std::vector<syntax::Token> tokens = syntax::tokenize(text);
    const auto is = [&](size_t at, std::string_view word) {
        return at < tokens.size() && tokens[at].text(text) == word;
    };
    for (size_t at = 0; at < tokens.size(); ++at) {
        if (!is(at, array.name->text) || is(at - 1, ".") || is(at - 1, "->")) continue;
        size_t before = at - 1, after = at + 1;
        for (; is(before, "(") && is(after, ")") &&
               !(before > 0 && tokens[before - 1].kind == syntax::Token::Kind::word && !is(before - 1, "sizeof"));
             --before)
            ++after;
        if (is(before, "sizeof") && !is(after, "[")) return true;
        if (!array.shape.row.empty() && (is(after, "[") || is(before, "*"))) return true;
        if (is(before, "&") && !is(after, "[") && !is(after, "->")) return true;
    }
    return false;
}

/// Whether a macro's expansion may evaluate a word of its arguments more than once, or after another statement.
bool is_repeated_or_late(std::string_view word, std::string_view text) {
    const std::vector<syntax::Token> tokens = syntax::tokenize(text);
    size_t uses = 0;
    for (size_t at = 0; at < tokens.size(); ++at) {
        const std::string_view own = tokens[at].text(text),
                               test = at + 2 < tokens.size() ? tokens[at + 2].text(text) : "";
        const bool loops = own == "for" || own == "goto" || (own == "while" && test != "0" && test != "false");
        uses += own == word ? 1 : 0;
        if (loops || (own == ";" && uses == 0) || uses > 1) return true;
    }
    return false;
}

bool measures_row(std::string_view text) {
    bool is_operand = false;
    for (const syntax::Token& token : syntax::tokenize(text)) {
        const std::string_view word = token.text(text);
        if (is_operand && word == "cgc_row") return true;
        is_operand = word == "sizeof" || (is_operand && word == "(");
    }
    return false;
}

/// Of a variable, or of a member or an element of one. Sets `is_in_union` if the graph can't tell its place.
const Type* type_of_part(const Variables& variables, const Node& node, bool& is_in_union) {
    if (node.kind == Kind::name) return variables.find(node.text) ? variables.find(node.text)->type.get() : nullptr;
    if (node.kind != Kind::member && node.kind != Kind::subscript) return nullptr;
    const bool is_member = node.kind == Kind::member;
    const Type* whole =
        type_of_part(variables, is_member ? syntax::Member(node).object : syntax::Subscript(node).array, is_in_union);
    if (whole && (!is_member || syntax::Member(node).op.text == "->")) whole = whole->element.get();
    if (!whole || !is_member) return whole;
    is_in_union |= whole->is_opaque && whole->size > 0;
    const auto field = std::ranges::find(whole->fields, syntax::Member(node).name.text, &kernels::Field::name);
    return field == whole->fields.end() ? nullptr : field->type.get();
}

/// For code that is only part of a full expression.
std::string with_end_marked(const std::string& expression) {
    return fmt::format("(void)({}), cgc_end_of_call()", expression);
}

std::string reference(const std::string& type, bool is_const, std::string_view name) {
    return fmt::format("cgc_type<{} >{}& {}", type, is_const ? " const" : "", name);
}

}  // namespace

struct Elaborator::HostCall {
    /// What a parameter refers to: memory that exists, or a copy of a value.
    struct Binding {
        std::string parameter;
        std::optional<Expr> address;
        Value value;
        const void* site = nullptr;
        std::optional<size_t> cell;  ///< Where the value's leaves go back to.
    };

    std::vector<Binding> bindings;
    std::string constants;
    bool follows_effects = false;    ///< C++ orders something that may have effects before the node at hand.
    std::vector<std::string> early;  ///< The parameters for parts that the graph has evaluated, and that may vary.
    const Node* sequence = nullptr;  ///< The outermost `?:`, `&&`, `||` or comma round the node at hand.

    /// Returns its name.
    std::string pass(Value value, const Node& node) {
        std::string name = fmt::format("cgc_{}", bindings.size());
        bindings.push_back({reference(value.type->spelling, true, name), {}, std::move(value), &node});
        return name;
    }
};

bool Elaborator::is_host_expression(const Node& node, bool is_dereferenced, bool needs_place) {
    if (node.kind == Kind::call) {
        const Node& callee = syntax::Call(node).callee;
        if (callee.kind != Kind::name || variables().find(callee.text)) return true;
        // A function may return a reference, or a pointer to host memory.
        return (is_dereferenced || needs_place) && module().unit->declares(std::string(callee.text));
    }
    if (bool is_in_union = false;
        node.kind == Kind::member && (type_of_part(variables(), node, is_in_union), is_in_union))
        return true;
    if (const Node* whole = whole_of(node, is_dereferenced))
        return is_host_expression(*whole, is_dereferenced, needs_place || node.kind != Kind::member);
    if (node.kind != Kind::name) return false;
    if (const Variable* variable = variables().find(node.text)) {
        if (variable->is_host_object || !is_dereferenced || !host_) return variable->is_host_object;
        const auto leads_to_host = [&](Expr leaf) {
            return leaf != unset && host_space_.points_into(host_memory(), leaf);
        };
        return std::ranges::any_of(std::span(variables().cells).subspan(variable->cell + 1, variable->leaves),
                                   leads_to_host);
    }
    if (is_literal_name(node.text) || is_macro_use(node)) return false;
    const Global& found = global(node);
    return !found.constant && !found.variable;
}

std::string Elaborator::host_text(const Node& node, HostCall& call) {
    const std::string callee(node.kind == Kind::call ? syntax::Call(node).callee.text : "");
    const bool is_built_in = (callee == "ceil_div" || callee.starts_with("make_texture")) &&
                             !module().unit->declares(callee) && module().macro(callee) == kernels::Unit::Macro::none;
    if (is_built_in && callee == "ceil_div") return "cgc_ceil_div" + host_text(syntax::Call(node).arguments, call);
    const bool is_graphs_own = is_built_in || node.kind == Kind::reduce;
    // C++ would see only a pointer, without its extents.
    const Node* array = node.kind == Kind::measure ? &syntax::Measure(node).operand : &node;
    std::vector<const Node*> indices;
    for (; array->kind == Kind::subscript; array = &syntax::Subscript(*array).array)
        indices.insert(indices.begin(), &syntax::Subscript(*array).index);
    const Variable* variable = array != &node ? variables().find(array->text) : nullptr;
    const bool is_list = variable && !variable->members.empty();
    if (node.kind == Kind::measure && variable && (is_list || !variable->shape.row.empty() || variable->shape.length))
        return call.pass(evaluate(node), node);
    if (variable && !is_list && !variable->shape.row.empty() && indices.size() <= variable->shape.row.size() + 1)
        return row_text(*variable, indices, call);
    // A member of a list is a plain pointer, unless its rows are taken.
    const bool takes_member =
        is_list && (call.sequence ? indices.size() > 1 && !variable->members.front().row.empty() : true);
    if (is_graphs_own || takes_member) {
        if ((call.sequence && has_effects(*call.sequence)) || (call.follows_effects && is_graphs_own))
            reject(range(node),
                   "a graph evaluates this before the host code round it, so give it a statement of its own");
        const Place part = place(node, true);
        const bool is_in_memory = variables().is_in_memory(part);
        const Value value = is_in_memory ? variables().address(part, range(node)) : variables().read(part, range(node));
        const std::string& name = call.early.emplace_back(call.pass(value, node));
        return is_in_memory ? "(*" + name + ")" : name;
    }
    if (node.kind == Kind::name || node.kind == Kind::type) return substitute(node);

    const std::string_view op = node.kind == Kind::binary ? syntax::Binary(node).operations().front().op.text : "";
    const bool is_ordered = node.kind == Kind::conditional || op == "&&" || op == "||" || op == ",";
    const ScopedValue sequence(call.sequence, is_ordered && !call.sequence ? &node : call.sequence);
    std::string text;
    size_t copied = 0;
    for (const Node& child : node.children) {
        text.append(node.text.substr(copied, child.begin - node.begin - copied)).append(host_text(child, call));
        copied = child.end() - node.begin;
        call.follows_effects |= (node.kind == Kind::braces || node.kind == Kind::call || op == "<<") &&
                                &child != &node.children.back() && has_effects(child);
    }
    return text.append(node.text.substr(copied));
}

std::string Elaborator::row_text(const Variable& array, const std::vector<const Node*>& indices, HostCall& call) {
    const std::vector<Expr> row = array.shape.row;
    std::string sum(array.name->text);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
        const Expr stride = product(exprs_, {row.begin() + static_cast<ptrdiff_t>(axis), row.end()});
        std::string index = host_text(*indices[axis], call);
        if (const std::optional<int64_t> extent = axis > 0 ? exprs_.as_integer(row[axis - 1]) : std::nullopt)
            index = fmt::format("cgc_checked_index({}, {})", index, *extent);
        sum += fmt::format(" + ({}) * {}", index, call.pass({type_of(ScalarType::i64), {stride}}, *indices[axis]));
    }
    if (indices.size() > row.size()) return fmt::format("(*({}))", sum);
    const int64_t length = indices.size() == row.size() ? exprs_.as_integer(row.back()).value_or(0) : 0;
    return length > 0 ? fmt::format("cgc_fixed_row<{}>({})", length, sum) : fmt::format("cgc_row({})", sum);
}

std::string Elaborator::host_text(Nodes arguments, HostCall& call, bool has_braces) {
    std::vector<std::string> texts;
    for (const Node& argument : arguments) {
        texts.push_back(host_text(argument, call));
        call.follows_effects |= has_braces && has_effects(argument);
    }
    return enclosed(texts, has_braces);
}

void Elaborator::bind_for_host(const Variable& variable, HostCall& call) {
    if (!variable.type) throw Rejection{};
    const std::string_view name = variable.name->text;
    const Cells& cells = variables().cells;
    const std::string parameter = reference(variable.type->spelling, variable.is_const, name);
    if (variable.is_host_object) return call.bindings.push_back({parameter, cells[variable.cell]});
    if (variables().is_in_memory(variables().place(variable)))
        return call.bindings.push_back({parameter, cells[variable.cell]});

    const auto first = cells.begin() + static_cast<ptrdiff_t>(variable.cell) + 1;
    Value value{variable.type, {first, first + static_cast<ptrdiff_t>(variable.leaves)}};
    if (const std::optional<int64_t> length = fixed_length(exprs_, variable.shape))
        return call.bindings.push_back(
            {reference(fmt::format("cgc_type<{} >[{}]", value.type->element->spelling, *length), false, name),
             value.expr()});
    const std::optional<std::string> constant =
        variable.is_const && is_scalar(*value.type) && value.type->size > 0 && !value.type->spelling.starts_with("__")
            ? spell(exprs_, value)
            : std::nullopt;
    if (constant) {
        call.constants += fmt::format("static constexpr {} {} = {}; ", value.type->spelling, name, *constant);
    } else {
        call.bindings.push_back({parameter,
                                 {},
                                 std::move(value),
                                 variable.name,
                                 variable.is_const ? std::nullopt : std::optional(variable.cell + 1)});
    }
}

const kernels::HostEntry& Elaborator::compile_for_host(HostCall& call, const std::string& code, SourceRange where) {
    kernels::HostUnit& unit = program_.host_unit(module());
    // A macro may mention variables too.
    std::string text = code;
    const auto is_macro = [&](const syntax::Token& word) {
        return module().macro(word.text(code)) != kernels::Unit::Macro::none;
    };
    if (std::ranges::any_of(syntax::free_words(code), is_macro)) {
        const std::string& expansion = unit.expand({code, where});
        if (measures_row(expansion))
            reject(where, "host code sees this row as a pointer to its elements; work out its size outside the call");
        if (std::ranges::any_of(call.early,
                                [&](const std::string& name) { return is_repeated_or_late(name, expansion); }))
            reject(where,
                   "a graph evaluates a 'reduce', a texture or a list's member once, before this macro; make it a "
                   "variable first");
        text += "\n" + expansion;
    }

    std::set<const Variable*> mentioned;
    for (const syntax::Token& word : syntax::free_words(text)) {
        const Variable* variable = variables().find(word.text(text));
        if (!variable || !mentioned.insert(variable).second) continue;
        if (module().macro(variable->name->text) == kernels::Unit::Macro::object)
            reject(where,
                   fmt::format(
                       "'{}' is both a variable and a macro, so it can't be passed to host code; rename the variable",
                       variable->name->text));
        const bool has_extents = variable->shape.length || !variable->shape.row.empty();
        if (has_extents && !fixed_length(exprs_, variable->shape) && needs_extents(*variable, text))
            reject(where, fmt::format("host code sees '{}' as a pointer to its elements; work out its size or its row "
                                      "outside the call, and pass it without '&'",
                                      variable->name->text));
        bind_for_host(*variable, call);
    }
    std::vector<std::string> parameters;
    parameters.reserve(call.bindings.size());
    for (const HostCall::Binding& binding : call.bindings) parameters.push_back(binding.parameter);
    return unit.compile(parameters, {fmt::format("{}{{ {}; }}", call.constants, code), where});
}

Expr Elaborator::run_on_host(HostCall& call, const kernels::HostEntry& entry, const void* site) {
    for (HostCall::Binding& binding : call.bindings) {
        ir::Assign assign;
        for (Expr& leaf : binding.value.leaves) leaf = leaf == unset ? leaf : host_space_.stabilise(leaf, assign);
        if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
    }
    Expr result = exprs_.integer(0, ScalarType::u64);
    with_host([&](host::Evaluator& host) {
        const uint32_t path =
            plans_.host.calls.try_emplace({nullptr, frame_->path}, plans_.host.calls.size() + 1).first->second;
        std::vector<Expr> arguments;
        for (const HostCall::Binding& binding : call.bindings) {
            const Type* type = binding.value.type.get();
            arguments.push_back(
                binding.address ? *binding.address
                                : host.allocate(Object::Kind::heap, exprs_.integer(type->size), {binding.site, path}));
            if (type)
                host.store(arguments.back(), type->size, bytes_of(*type, binding.value.leaves.data()), type->alignment);
        }
        if (entry.size > 0) result = host.allocate(Object::Kind::heap, exprs_.integer(entry.size), {site, path});
        arguments.push_back(result);
        host.run(*module().host_unit, *entry.function, arguments, {site, path});

        for (const auto& [binding, argument] : llvm::zip(call.bindings, arguments)) {
            if (binding.address) continue;
            const std::vector<kernels::Leaf> leaves =
                binding.cell ? kernels::leaves(*binding.value.type) : std::vector<kernels::Leaf>();
            for (size_t i = 0; i < leaves.size(); ++i) {
                const Expr place = exprs_.offset(argument, exprs_.integer(leaves[i].offset));
                const host::Bytes bytes = host.load(place, size_of(leaves[i].type), leaves[i].type);
                host_space_.check_known(variables().cells[*binding.cell + i] =
                                            host::as_scalar(exprs_, bytes, leaves[i].type));
            }
            host.release(argument);
        }
    });
    return result;
}

void Elaborator::check_temporaries(std::span<const Expr> result, SourceRange where) {
    bool have_mattered = false;
    with_host([&](host::Evaluator& host) { have_mattered = host.have_temporaries_mattered(result); });
    if (!have_mattered) return;
    const Node& full = *full_expression_;
    const std::string_view callee = full.kind == Kind::call ? syntax::Call(full).callee.text : "";
    const bool is_graphs_own = full.kind == Kind::list || full.kind == Kind::braces || callee == "copy" ||
                               callee == "fill" || callee == "require" || module().callables.contains(callee);
    if (!is_graphs_own && plans_.host.full_expressions.insert(full.text.data()).second) throw Retry{};
    reject(where, "a temporary object here can't last to the end of this statement; make it a variable");
}

void Elaborator::host_statement(const Node& node, const std::string& preamble) {
    HostCall call;
    const std::string text = host_text(node, call);
    const bool is_part = &node != full_expression_;
    const kernels::HostEntry& entry =
        compile_for_host(call, preamble + (is_part ? with_end_marked(text) : text), range(node));
    if (builder_.unevaluated) return;
    run_on_host(call, entry, node.text.data());
    check_temporaries({}, range(node));
}

Value Elaborator::take_result(HostCall& call, const std::string& expression, const void* site, SourceRange where) {
    const std::string text = fmt::format("::new (cgc_result) auto({})", expression);
    const bool is_part = full_expression_ && (expansion_ || range(*full_expression_) != where);
    const kernels::HostEntry& entry = compile_for_host(call, is_part ? with_end_marked(text) : text, where);
    const TypeRef type = module().find_type(entry.type);
    if (!type || !type->is_trivially_copyable || type->size != entry.size)
        throw OnlyForHost{
            {{{where,
               fmt::format("this gives '{:.100}', which only the host can hold; make it the value of a new variable",
                           entry.type)}}}};
    if (builder_.unevaluated) return zero(exprs_, type);
    const Expr result = run_on_host(call, entry, site);
    Value value;
    with_host([&](host::Evaluator& host) {
        value = host.load(result, type);
        const auto is_inside = [&](Expr leaf) {
            const std::optional<host::HostAddress> address = host_space_.split(leaf), own = host_space_.split(result);
            return address && own && address->object == own->object;
        };
        if (std::ranges::any_of(value.leaves, is_inside)) {
            if (plans_.host.types_that_point_to_themselves.insert(type->spelling).second) throw Retry{};
            reject(where, fmt::format("this '{}' points into itself, so only a variable of its own can hold it",
                                      type->spelling));
        }
        host.release(result);
    });
    check_temporaries(value.leaves, where);
    for (const Expr leaf : value.leaves) host_space_.check_known(leaf);
    return value;
}

Value Elaborator::host_value(const Node& node) {
    HostCall call;
    return take_result(call, host_text(node, call), node.text.data(), range(node));
}

Value Elaborator::host_measure(const Node& node) {
    const syntax::Measure written(node);
    HostCall call;
    const std::string text = fmt::format("{}({})", written.keyword.text, host_text(written.operand, call));
    return take_result(call, text, node.text.data(), range(node));
}

Value Elaborator::host_call(const std::string& callee, Nodes arguments, SourceRange where, bool has_braces) {
    HostCall call;
    return take_result(call, callee + host_text(arguments, call, has_braces), program_.sources.text(where).data(),
                       where);
}

bool Elaborator::declare_on_host(const syntax::VariableStatement& statement, const syntax::Declarator& declarator) {
    if (!statement.storage.empty() || declarator.pointer || !declarator.extents.empty()) return false;
    const Node* value = declarator.value;
    const bool is_auto = statement.type.text == "auto" || statement.type.text == "const auto";
    const std::string type = is_auto ? "auto" : substitute(statement.type);
    const auto suits_graph = [&](const Type& known) {
        return known.is_trivially_copyable && !plans_.host.types_that_point_to_themselves.contains(known.spelling);
    };
    if (is_auto && value && value->kind == Kind::construct) {
        if (suits_graph(*resolve_type(syntax::Construct(*value).type))) return false;
    } else if (is_auto) {
        const bool calls_function = value && value->kind == Kind::call && !is_macro_use(*value) &&
                                    !is_function(syntax::Call(*value).callee.text);
        if (!value || !(calls_function || is_host_expression(*value))) return false;
    } else {
        try {
            const TypeRef known = module().find_type(type);
            if (known ? suits_graph(*known) : !module().unit->declares(type)) return false;
        } catch (const Rejection&) {  // NOLINT(bugprone-empty-catch): the host's compiler may not find that error.
        }
    }
    const Snapshot before = snapshot();
    HostCall call;
    const kernels::HostEntry* entry = nullptr;
    try {
        std::string initialiser = value ? host_text(*value, call) : "";
        // After `=`, an explicit constructor doesn't count.
        if (value && value->kind != Kind::list && value->kind != Kind::braces)
            initialiser = fmt::format("([&]() -> {} {{ return {}; }}())", type, initialiser);
        entry =
            &compile_for_host(call, fmt::format("::new (cgc_result) {}{}", type, initialiser), range(declarator.whole));
    } catch (const Rejection&) {
        if (!is_auto) throw;
    }
    if (const TypeRef known = is_auto && entry ? module().find_type(entry->type) : nullptr;
        !entry || (known && suits_graph(*known)))
        return restore(before), false;
    const Expr address = run_on_host(call, *entry, &declarator.name);
    variables().declare({.name = &declarator.name,
                         .declaration = range(declarator.name),
                         .type = std::make_shared<const Type>(Type{Type::Kind::record, entry->type, entry->size}),
                         .is_const = is_const(statement, declarator),
                         .is_host_object = true},
                        address);
    return true;
}

bool Elaborator::has_host_objects(size_t first_cell) const {
    for (const Variable& variable : std::views::reverse(variables().all())) {
        if (!host_ || variable.cell < first_cell) break;
        if (variable.is_host_object) return true;
    }
    return false;
}

void Elaborator::destroy_host_objects(size_t first_cell) {
    for (size_t i = has_host_objects(first_cell) ? variables().all().size() : 0; i-- > 0;) {
        const Variable variable = variables().all()[i];
        if (variable.cell < first_cell || !variable.is_host_object) continue;
        const ScopedValue where(builder_.origin.range, variable.declaration);
        const Expr address = variables().cells[variable.cell];
        HostCall call{{{reference(variable.type->spelling, false, "cgc_object"), address}}};
        try {
            const std::string code =
                fmt::format("using cgc_class = {}; cgc_object.~cgc_class()", variable.type->spelling);
            run_on_host(call, compile_for_host(call, code, variable.declaration), &variable.name->text);
        } catch (const Rejection& rejection) {
            report(rejection);
        }
        with_host([&](host::Evaluator& host) { host.release(address); });
    }
}

}  // namespace cgc::elaborate
