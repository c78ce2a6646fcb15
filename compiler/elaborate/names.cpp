// What names and calls mean: variables, the CUDA code's constants and macros, and the built-in functions.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"
#include "grammar/tokens.hpp"

namespace cgc::elaborate {
namespace {

using Macro = kernels::Unit::Macro;

/// Larger tables in device memory are only read there.
constexpr uint64_t largest_folded_variable = 4096;
/// Asking Clang takes about as long as this many steps.
constexpr uint64_t steps_of_a_question = 400;

std::string_view without_library_namespace(std::string_view name) {
    for (const std::string_view prefix : {"::", "cuda::", "std::"}) {
        if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    }
    return name;
}

}  // namespace

bool is_literal_name(std::string_view name) {
    return name == "true" || name == "false" || name == "nullptr" || name == "NULL";
}

std::string enclosed(const std::vector<std::string>& texts, bool has_braces) {
    return fmt::format(fmt::runtime(has_braces ? "{{{}}}" : "({})"), fmt::join(texts, ", "));
}

std::string_view Elaborator::built_in_name(std::string_view callee) {
    const bool is_global = callee.starts_with("::") && callee.rfind(':') == 1;
    return is_global && module().unit->declares(std::string(callee)) ? callee : without_library_namespace(callee);
}

Place Elaborator::name(const Node& node) {
    if (const Variable* variable = variables().find(node.text)) return variables().place(*variable);
    if (node.text == "true" || node.text == "false")
        return Place::of({type_of(ScalarType::boolean), {exprs_.boolean(node.text == "true")}});
    if (node.text == "nullptr" || node.text == "NULL") return Place::of(zero(exprs_, nullptr_type()));

    const Global& found = global(node);
    std::optional<Expr> address;
    if (found.variable) address = builder_.variable_address(module().index, *found.variable, range(node));
    if (!found.constant)
        return Place::at({kernels::pointer_to(found.variable->type, found.variable->is_const), {*address}});
    Place constant = Place::of(from_constant(exprs_, *found.constant));
    constant.home = address;
    constant.is_const = true;
    return constant;
}

const Global& Elaborator::global(const Node& name) {
    const std::string text = substitute(name);
    if (const auto known = module().globals.find(text); known != module().globals.end()) return known->second;

    kernels::Unit& unit = *module().unit;
    const bool is_plain = text.find('<') == std::string::npos;
    if (is_plain && !unit.declares(text)) reject_unknown(name, text, "name");
    if (module().find_type(text))
        reject(range(name),
               fmt::format("'{0}' is a type, not a value; to cast a value with a sign, write '({0})(-x)'", text));
    Global found;
    if (is_plain) found.variable = unit.find_variable(text);
    if (!found.variable || (found.variable->is_const && found.variable->type->size <= largest_folded_variable)) {
        try {
            found.constant = unit.evaluate({{text, range(name)}});
        } catch (const Rejection&) {
            found.constant.reset();  // It is read on the device instead, or by host code.
        }
    }
    return module().globals.emplace(text, std::move(found)).first->second;
}

void Elaborator::reject_unknown(const Node& node, std::string_view name, std::string_view what) {
    std::vector<std::string> names;
    if (what == "name") {
        for (const Variable& variable : variables().all()) names.emplace_back(variable.name->text);
    } else if (what == "type") {
        names = {"float", "double", "int",     "unsigned", "bool",   "half",
                 "dim3",  "size_t", "uint8_t", "uint32_t", "int64_t"};
    } else if (what == "function") {
        names = {"copy", "fill", "swap", "require", "reduce", "forall", "ceil_div", "min", "max"};
        for (const auto& [callable, declaration] : module().callables) names.emplace_back(callable);
    }
    std::ranges::move(module().unit->user_names(), std::back_inserter(names));
    reject(range(node), fmt::format("unknown {} '{}'{}", what, name, did_you_mean(name, names)));
}

bool Elaborator::is_macro_use(const Node& node) {
    // An expansion holds no macro that is still to be expanded.
    const Node& head = node.kind == Kind::call ? syntax::Call(node).callee : node;
    if (head.kind != Kind::name || expansion_ || variables().find(head.text) || head.text == "NULL" ||
        head.text == "assert")
        return false;
    const Macro macro = module().macro(head.text);
    return macro == Macro::object || (macro == Macro::function && node.kind == Kind::call);
}

const LooseExpression& Elaborator::expansion_of(const Node& use) {
    const SourceRange where = range(use);
    for (const syntax::Token& word : syntax::free_words(use.text)) {
        const std::string_view text = word.text(use.text);
        if (variables().find(text) && module().macro(text) == Macro::object)
            reject(where,
                   fmt::format(
                       "'{}' is both a variable and a macro, so it can't be passed to a macro; rename the variable",
                       text));
    }
    const std::string key(use.text);
    auto entry = module().expansions.find(key);
    if (entry == module().expansions.end()) {
        entry = module().expansions.emplace(key, LooseExpression{module().unit->expand({key, where})}).first;
        entry->second.parsed = syntax::parse(entry->second.text, syntax::Goal::expression);
    }
    return entry->second;
}

std::optional<Value> Elaborator::expand(const Node& use, const std::function<void(const Node&)>& action) {
    const SourceRange where = range(use);
    const LooseExpression& expansion = expansion_of(use);
    try {
        if (!expansion.parsed.errors.empty()) throw Rejection{};
        const ScopedValue inside(expansion_, where);
        action(expansion.parsed.tree);
        return std::nullopt;
    } catch (Rejection& rejection) {
        // Headers use all of C++, which doesn't matter if the result is a constant.
        const auto is_variable = [&](const syntax::Token& word) { return variables().find(word.text(expansion.text)); };
        if (std::ranges::none_of(syntax::free_words(expansion.text), is_variable)) {
            try {
                return fold(expansion.text, where);
            } catch (const Rejection&) {  // NOLINT(bugprone-empty-catch): the first error says more.
            }
        }
        if (!expansion.parsed.errors.empty()) return host_value(use);
        for (Diagnostic& diagnostic : rejection.diagnostics)
            diagnostic.notes.push_back({where, fmt::format("the macro expands to '{:.200}'", expansion.text)});
        throw;
    }
}

Value Elaborator::fold(const std::string& expression, SourceRange where) {
    const auto known = module().globals.find(expression);
    if (known != module().globals.end() && known->second.constant)
        return from_constant(exprs_, *known->second.constant);
    steps_ += steps_of_a_question;
    const kernels::Constant constant = module().unit->evaluate({{expression, where}});
    module().globals[expression].constant = constant;
    return from_constant(exprs_, constant);
}

Value Elaborator::fold_call(const std::string& callee, Nodes arguments, SourceRange where, bool has_braces,
                            bool may_unroll) {
    std::vector<std::string> texts;
    std::string copies, checks;
    for (const Node& argument : arguments) {
        Value value = evaluate(argument);
        if (known(exprs_, value) != Known::compile_time && !may_unroll && !builder_.unevaluated) throw Rejection{};
        for (const Expr leaf : value.leaves)
            builder_.need(leaf, Known::compile_time, range(argument),
                          fmt::format("in a graph, an argument of '{}'", callee));
        if (known(exprs_, value) != Known::compile_time) value = zero(exprs_, value.type);
        std::optional<std::string> text = spell(exprs_, value);
        if (!text)
            reject(range(argument), fmt::format("a graph can't pass '{}' to '{}'", value.type->spelling, callee));
        texts.push_back(*text);
        // A variable may be taken by reference. If it is changed there, this is no constant.
        const Node* whole = &argument;
        while (whole->kind == Kind::member || whole->kind == Kind::subscript) whole = &whole->children.front();
        const Variable* variable = variables().find(whole->text);
        if (may_unroll || !variable || variable->is_const) continue;
        if (!is_scalar(*value.type)) throw Rejection{};
        texts.back() = fmt::format("cgc_{}", texts.size());
        copies += fmt::format("auto {} = {}; ", texts.back(), *text);
        checks += fmt::format("if ({} != {}) __builtin_unreachable(); ", texts.back(), *text);
    }
    const std::string call = callee + enclosed(texts, has_braces);
    return fold(copies.empty()
                    ? call
                    : fmt::format("[] {{ {}auto cgc_result = {}; {}return cgc_result; }}()", copies, call, checks),
                where);
}

bool Elaborator::mentions_architecture() {
    const auto [answer, is_new] = plans_.host.mentions_architecture.try_emplace(&module());
    if (!is_new) return answer->second;
    std::vector<FileId> files{module().file};
    for (const std::string& path : module().unit->included_files())
        files.push_back(program_.sources.load(path).value_or(module().file));
    return answer->second = std::ranges::any_of(files, [&](FileId file) {
               return program_.sources.text(file).find("__CUDA_ARCH") != std::string_view::npos;
           });
}

Value Elaborator::call_function(const std::string& callee, Nodes arguments, SourceRange where, bool has_braces) {
    const Snapshot before = snapshot();
    const auto try_folding = [&](bool may_unroll) -> std::optional<Value> {
        try {
            return fold_call(callee, arguments, where, has_braces, may_unroll);
        } catch (const Rejection&) {
            restore(before);
            return std::nullopt;
        }
    };
    // Folding reads the code as the device does.
    std::optional<Value> folded = module().host_calls.contains(arguments.data()) ? std::nullopt : try_folding(false);
    if (folded && !mentions_architecture()) return std::move(*folded);
    if (folded) restore(before);
    try {
        Value value = host_call(callee, arguments, where, has_braces);
        if (!folded && !arguments.empty()) module().host_calls.insert(arguments.data());
        if (folded && folded->leaves != value.leaves && !builder_.unevaluated)
            warn_of_host_code(where, fmt::format("'{}' depends on __CUDA_ARCH__, and a graph takes the host's value, "
                                                 "not the one that kernels see",
                                                 callee));
        return value;
    } catch (const Rejection&) {
        // A `__device__ constexpr` function can only be folded.
        restore(before);
        if (std::optional<Value> constant = try_folding(true)) return std::move(*constant);
        throw;
    }
}

Value Elaborator::call(const syntax::Call& node) {
    count_step();
    const Node& callee = node.callee;
    const Nodes arguments = node.arguments;
    if (module().callables.contains(callee.text) || callee.text == "copy" || callee.text == "fill" ||
        callee.text == "require" || built_in_name(callee.text) == "swap")
        reject(range(callee), fmt::format("'{}' gives no value, so it must be a statement of its own", callee.text));

    if (const std::string_view function = built_in_name(callee.text); is_function(function)) {
        std::vector<Value> values;
        for (const Node& argument : arguments) values.push_back(evaluate(argument));
        return apply_function(builder_, function, values, range(node.whole));
    }
    if (std::optional<Value> handle = texture(node)) return std::move(*handle);
    const std::string text = substitute(callee);
    if (text.starts_with("make_")) {
        const TypeRef type = module().find_type(text.substr(std::size("make_") - 1));
        if (type && type->is_vector && type->fields.size() == arguments.size()) {
            Value vector{type};
            for (const Node& argument : arguments)
                vector.leaves.push_back(initialise(argument, type->fields[0].type, Conversion::checked).expr());
            return vector;
        }
    }
    if (const TypeRef type = module().find_type(text)) return construct(type, arguments, range(node.whole));
    const bool is_plain = text.find('<') == std::string::npos && !text.starts_with("__builtin_");
    if (is_plain && !module().unit->declares(text)) reject_unknown(callee, text, "function");
    return call_function(text, arguments, range(node.whole));
}

bool Elaborator::call_statement(const syntax::Call& node) {
    const std::string_view callee = node.callee.text;
    if (const auto found = module().callables.find(callee); found != module().callables.end()) {
        call_graph(node, found->second);
    } else if (callee == "copy") {
        copy(node);
    } else if (callee == "fill") {
        fill(node);
    } else if (callee == "require") {
        require(node);
    } else if (built_in_name(callee) == "swap") {
        swap(node);
    } else if (callee == "assert" || (module().unit->declares(std::string(callee.substr(0, callee.find('<')))) &&
                                      !is_function(built_in_name(callee)))) {
        host_statement(node.whole);
    } else {
        return false;
    }
    return true;
}

void Elaborator::check_argument_count(const syntax::Call& call, size_t least, size_t most) {
    const size_t given = call.arguments.size();
    if (given >= least && given <= most) return;
    std::vector<Note> notes;
    if (const auto found = module().callables.find(call.callee.text); found != module().callables.end())
        notes.push_back({found->second.module->range(found->second.name()),
                         "only the last parameters may be left out, and only if they have defaults"});
    reject(range(call.callee),
           fmt::format("'{}' takes {}{}, not {}", call.callee.text,
                       least == most ? "" : fmt::format("{} {} ", least, least + 1 == most ? "or" : "to"),
                       counted(most, "argument"), given),
           std::move(notes));
}

void Elaborator::require(const syntax::Call& call) {
    check_argument_count(call, 1, 2);
    const Node& claim = call.arguments.front();
    const Node* message = call.arguments.size() > 1 ? &call.arguments.back() : nullptr;
    if (message && message->kind != Kind::string)
        reject(range(*message), "the message must be a string in double quotes");
    const Expr holds = condition(claim);
    builder_.need(holds, Known::launch, range(claim), "the condition of 'require'");

    // Unlike a fault, `require(false)` under a launch-time condition refuses only the launches that reach it.
    const Expr guarded = exprs_.select(builder_.position.path, holds, builder_.always);
    const ScopedValue path(builder_.position.path, builder_.always);
    builder_.require(guarded, range(claim), [&] {
        return "requirement failed: " + (message ? string_value(*message) : std::string(claim.text));
    });
}

void Elaborator::swap(const syntax::Call& call) {
    check_argument_count(call, 2, 2);
    const Node &left = call.arguments.front(), &right = call.arguments.back();
    if (is_host_expression(left) || is_host_expression(right)) return host_statement(call.whole, "using std::swap; ");
    std::array<Place, 2> places{place(left), place(right)};
    if (!same_type(*places[0].type, *places[1].type))
        reject(range(call.whole),
               fmt::format("can't swap '{}' with '{}'", places[0].type->spelling, places[1].type->spelling));
    std::array<Value, 2> values{variables().contents(places[0], range(left)),
                                variables().contents(places[1], range(right))};

    // The first store must change neither the second's value nor its place.
    ir::Assign saved;
    for (Expr& leaf : values[0].leaves) leaf = builder_.stabilise(leaf, saved);
    Place& second = places[1];
    if (second.in == Place::In::memory) second.whole.leaves[0] = builder_.stabilise(second.whole.expr(), saved);
    if (second.offset) second.offset = builder_.stabilise(*second.offset, saved);
    for (Place::Choice& choice : second.choices) choice.condition = builder_.stabilise(choice.condition, saved);
    if (!saved.stores.empty()) builder_.emit(std::move(saved), "assign");
    store(places[0], values[1], left);
    store(places[1], values[0], right);
}

}  // namespace cgc::elaborate
