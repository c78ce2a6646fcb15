// Variables, buffers, their types and their initialisers.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"
#include "grammar/tokens.hpp"

namespace cgc::elaborate {
namespace {

constexpr uint64_t largest_initialised_array = 1 << 16;

bool has_word(std::string_view text, std::string_view word) {
    text = text.substr(0, text.find('<'));
    return text.find(word) != std::string_view::npos &&
           std::ranges::any_of(syntax::free_words(text),
                               [&](const syntax::Token& token) { return token.text(text) == word; });
}

/// PyTorch's. Its constructor, which only the host has, takes the members in order: data, sizes and strides.
bool is_packed_accessor(const Type& type) {
    return is_record(type) && type.spelling.substr(0, type.spelling.find('<')).ends_with("GenericPackedTensorAccessor");
}

/// Whether `T{a, b}` is the same as setting the members in order.
bool takes_members(const Type& type) {
    return (type.is_aggregate && !type.is_opaque) || type.spelling == "dim3" || is_packed_accessor(type);
}

}  // namespace

bool is_const(const syntax::VariableStatement& statement, const syntax::Declarator& declarator) {
    const Node* stars = declarator.pointer;
    return statement.storage == "constexpr" ||
           has_word(stars ? stars->text.substr(stars->text.rfind('*')) : statement.type.text, "const");
}

Shape Elaborator::Extents::shape() const {
    return extents.empty() ? Shape{} : Shape{extents.front(), {extents.begin() + 1, extents.end()}};
}

void Elaborator::declare(const Node& statement) {
    const syntax::VariableStatement written(statement);
    const Node& base = written.type;
    for (const Node& node : written.declarators) {
        const syntax::Declarator declarator(node);
        const Node& name = declarator.name;
        const Node* stars = declarator.pointer;
        // An initialiser may take the address of a variable earlier in the same statement.
        variables().begin_statement(statement);
        try {
            if (stars && stars->text.ends_with('&')) reject(range(*stars), "a graph has no references; use a pointer");
            if (declare_on_host(written, declarator)) continue;
            const TypeRef type = has_word(base.text, "auto") ? nullptr : resolve_type(base, stars ? stars->text : "");
            const bool has_value = declarator.value, has_extents = !declarator.extents.empty();
            if (!type && (!has_value || has_extents))
                reject(range(name), "'auto' needs an initialiser, and can't declare an array");
            if (type && (type->size == 0 || !type->is_trivially_copyable))
                reject(range(base), fmt::format("'{}' is not a complete, trivially copyable type", type->spelling));

            if (written.storage == "state" || written.storage == "host" || (!has_value && has_extents)) {
                declare_buffer(written, declarator, type);
            } else {
                declare_variable(written, declarator, type);
            }
        } catch (const Rejection& rejection) {
            report(rejection);
            if (!variables().is_in_this_scope(name.text)) variables().declare({&name, range(name)});
        }
    }
}

void Elaborator::declare_buffer(const syntax::VariableStatement& statement, const syntax::Declarator& declarator,
                                const TypeRef& type) {
    const Node& name = declarator.name;
    const bool is_state = statement.storage == "state", is_host = statement.storage == "host";
    if (declarator.initialiser)
        reject(range(*declarator.initialiser), is_state ? "state starts as zero, and can't have an initialiser"
                                                        : "host memory can't have an initialiser");
    const Extents size = extents(declarator.extents, *type);

    // Whether or not a loop is unrolled, its trips share their state.
    const std::pair key{&name, frame_->path};
    ir::BufferId buffer = 0;
    if (const auto earlier = state_.find(key); earlier != state_.end()) {
        if (earlier->second.second != size.bytes)
            reject(range(declarator.whole), "state must have the same extents in every trip of a loop");
        buffer = earlier->second.first;
    } else {
        const auto kind = is_state  ? ir::BufferKind::state
                          : is_host ? ir::BufferKind::host_temporary
                                    : ir::BufferKind::temporary;
        buffer = add_buffer(name, kind, *type, size, is_host);
        if (is_state) {
            state_[key] = {buffer, size.bytes};
            builder_.on_roll_back([this, key] { state_.erase(key); });
        }
    }
    declare_array(name, type, exprs_.address(buffer), size.shape());
}

void Elaborator::declare_array(const Node& name, const TypeRef& element, Expr pointer, Shape shape) {
    if (!shape.length) {
        variables().declare({&name, range(name), element, std::move(shape), false, true}, pointer);
    } else {
        variables().declare({.name = &name, .declaration = range(name), .is_const = true},
                            Value{kernels::pointer_to(element), {pointer}, std::move(shape)});
    }
}

void Elaborator::declare_variable(const syntax::VariableStatement& statement, const syntax::Declarator& declarator,
                                  TypeRef type) {
    const Node& name = declarator.name;
    const Node* initialiser = declarator.value;
    Variable variable{.name = &name, .declaration = range(name), .is_const = is_const(statement, declarator)};

    for (const Node& clause : std::views::reverse(declarator.extents)) {
        const Node* written = syntax::Clause(clause).expression;
        const Expr extent = written ? index(*written, "an extent") : exprs_.integer(initialiser->children.size());
        builder_.need(extent, Known::compile_time, range(clause), "the extent of an array with an initialiser");
        const int64_t count = *exprs_.as_integer(extent);
        if (count < 1 || ir::Wide{count} * type->size > largest_initialised_array)
            reject(range(clause),
                   "an array with an initialiser must take from 1 byte to 64 KiB; declare a larger one without, "
                   "and 'fill' it");
        type = kernels::array_of(type, count);
    }
    if (!initialiser) {
        if (variable.is_const) reject(range(name), "a constant needs an initialiser");
        variable.type = type;
        if (is_scalar(*type) || is_pointer(*type)) return variables().declare(std::move(variable));
        return variables().declare(std::move(variable), default_value(type));
    }

    const bool is_enclosed = initialiser->kind == Kind::list || initialiser->kind == Kind::braces;
    const ScopedValue full(full_expression_, is_enclosed && initialiser->children.size() > 1 ? initialiser : nullptr);
    Value value;
    if (!type) {
        value =
            evaluate(is_enclosed && initialiser->children.size() == 1 ? initialiser->children.front() : *initialiser);
        value.shape.length.reset();
    } else if (initialiser->kind == Kind::list) {
        value = construct(type, initialiser->children, range(declarator.whole));
    } else {
        value = initialise(*initialiser, type, Conversion::implicit);
    }
    if (statement.storage == "constexpr") {
        for (const Expr leaf : value.leaves)
            builder_.need(leaf, Known::compile_time, range(*initialiser), "a constexpr variable");
    }
    // What a pointer that can change points to is judged at each write.
    value.shape.read_only &= variable.is_const;
    variables().declare(std::move(variable), std::move(value));
}

Elaborator::Extents Elaborator::extents(Nodes clauses, const Type& element) {
    Extents result;
    for (const Node& clause : clauses) {
        const Node* written = syntax::Clause(clause).expression;
        if (!written) reject(range(clause), "this array needs an extent");
        const Expr extent = index(*written, "an extent");
        builder_.need(extent, Known::launch, range(*written), "an extent");
        builder_.require(exprs_.binary(Op::less_equal, exprs_.integer(0), extent), range(*written),
                         [] { return "this extent is negative"; });
        result.extents.push_back(extent);
    }
    result.bytes = exprs_.binary(Op::multiply, product(exprs_, result.extents), exprs_.integer(element.size));
    return result;
}

ir::BufferId Elaborator::add_buffer(const Node& name, ir::BufferKind kind, const Type& element, const Extents& size,
                                    bool is_host) {
    const bool is_temporary = kind == ir::BufferKind::temporary || kind == ir::BufferKind::host_temporary;
    return builder_.add_buffer({.name = std::string(name.text),
                                .kind = kind,
                                .bytes = builder_.bound_on_bytes(size.extents, element.size, name.text, range(name)),
                                .element_size = static_cast<uint32_t>(element.size),
                                .alignment = element.alignment,
                                .home = is_temporary ? variables().region() : 0,
                                .declaration = range(name)},
                               size.bytes, is_host);
}

std::string Elaborator::substitute(const Node& node) {
    const size_t arguments = node.text.find('<');
    if (arguments == std::string_view::npos) return std::string(node.text);
    std::string text;
    size_t copied = 0;
    for (const syntax::Token& word : syntax::free_words(node.text)) {
        const Variable* variable = word.begin > arguments ? variables().find(word.text(node.text)) : nullptr;
        if (!variable) continue;
        const SourceRange where = range({Kind::name, node.begin + word.begin, word.text(node.text)});
        const Value value = variables().read(variables().place(*variable), where);
        for (const Expr leaf : value.leaves) builder_.need(leaf, Known::compile_time, where, "a template argument");
        const std::optional<std::string> spelling = spell(exprs_, value);
        if (!spelling) reject(where, fmt::format("'{}' can't be a template argument", value.type->spelling));
        text.append(node.text.substr(copied, word.begin - copied)).append(*spelling);
        copied = word.end;
    }
    return text.append(node.text.substr(copied));
}

TypeRef Elaborator::resolve_type(const Node& type, std::string_view stars) {
    const std::string text = substitute(type).append(stars);
    if (const TypeRef& found = module().find_type(text)) return found;
    std::string_view name = type.text;
    if (name.starts_with("const ")) name.remove_prefix(std::size("const"));
    reject_unknown(type, name.substr(0, name.find_last_not_of("* ") + 1), "type");
}

Value Elaborator::initialise(const Node& initialiser, const TypeRef& type, Conversion how) {
    if (initialiser.kind != Kind::braces) {
        if (is_array(*type)) reject(range(initialiser), "an array's initialiser must be in braces");
        return convert(builder_, evaluate(initialiser), type, range(initialiser), how);
    }
    if (takes_members(*type)) return aggregate(type, initialiser.children);
    if (!is_record(*type) && initialiser.children.size() == 1)
        return initialise(initialiser.children.front(), type, Conversion::checked);
    return construct(type, initialiser.children, range(initialiser), true);
}

Value Elaborator::construct(const TypeRef& type, Nodes arguments, SourceRange where, bool has_braces) {
    if (arguments.empty()) return default_value(type);
    if (!is_record(*type)) {
        if (arguments.size() > 1) reject(range(arguments[1]), fmt::format("too many values for '{}'", type->spelling));
        return initialise(arguments[0], type, Conversion::cast);
    }
    if (takes_members(*type)) return aggregate(type, arguments);
    if (arguments.size() == 1 && arguments[0].kind != Kind::braces && arguments[0].kind != Kind::designated) {
        TypeRef given;
        unevaluated([&] { given = place(arguments[0]).type; });
        if (same_type(*given, *type)) return evaluate(arguments[0]);
    }
    return call_function(type->spelling, arguments, where, has_braces);
}

Value Elaborator::aggregate(const TypeRef& type, Nodes items) {
    count_step();
    if (items.size() == 1 && is_record(*type) && items[0].kind != Kind::braces && items[0].kind != Kind::designated) {
        TypeRef given;
        unevaluated([&] { given = place(items[0]).type; });
        if (same_type(*given, *type) || (type->spelling == "dim3" && is_record(*given)))
            return initialise(items[0], type, Conversion::checked);
    }
    // A constructor of the host's runs only for the members that aren't given.
    const std::optional<Value> preset = constant_default(type);
    if (!preset && is_record(*type)) return host_call(type->spelling, items, builder_.origin.range, true);
    Value value = preset.value_or(Value{type});
    for (uint64_t i = 0; !preset && i < type->count; ++i) {
        Value element =
            items.empty() ? default_value(type->element) : initialise(items[0], type->element, Conversion::checked);
        host_space_.stabilise(element.leaves);
        std::ranges::copy(element.leaves, std::back_inserter(value.leaves));
        if (!items.empty()) items = items.subspan(1);
    }
    if (preset) fill_aggregate(type, items, std::ranges::any_of(items, has_effects), value.leaves.data());
    if (!items.empty() && items[0].kind == Kind::designated) {
        const Node& name = syntax::Designated(items[0]).name;
        reject(range(name),
               fmt::format("'{}' has no member called '{}' after those before it", type->spelling, name.text));
    }
    if (!items.empty()) reject(range(items[0]), fmt::format("too many values for '{}'", type->spelling));
    return value;
}

void Elaborator::fill_aggregate(const TypeRef& type, Nodes& items, bool has_effects, Expr* leaves) {
    const size_t members = is_array(*type) ? type->count : type->fields.size();
    for (size_t i = 0; i < members && !items.empty(); ++i) {
        const TypeRef& member = is_array(*type) ? type->element : type->fields[i].type;
        Expr* const destination = std::exchange(leaves, leaves + leaf_count(*member));
        const bool is_designated = items[0].kind == Kind::designated;
        if (is_designated && (is_array(*type) || syntax::Designated(items[0]).name.text != type->fields[i].name))
            continue;
        const Node& item = is_designated ? syntax::Designated(items[0]).value : items[0];

        // The braces of an inner aggregate may be left out.
        if (member->is_aggregate && !member->is_opaque && item.kind != Kind::braces && !is_designated) {
            TypeRef given;
            unevaluated([&] { given = place(item).type; });
            if (is_array(*member) || !same_type(*given, *member)) {
                fill_aggregate(member, items, has_effects, destination);
                continue;
            }
        }
        Value value = initialise(item, member, Conversion::checked);
        if (has_effects) host_space_.stabilise(value.leaves);
        std::ranges::copy(value.leaves, destination);
        items = items.subspan(1);
    }
}

std::optional<Value> Elaborator::constant_default(const TypeRef& type) {
    if (is_array(*type)) {
        const std::optional<Value> element = constant_default(type->element);
        if (!element) return std::nullopt;
        Value array{type};
        for (uint64_t i = 0; i < type->count; ++i)
            array.leaves.insert(array.leaves.end(), element->leaves.begin(), element->leaves.end());
        return array;
    }
    if (!is_record(*type) || type->is_vector || is_packed_accessor(*type)) return zero(exprs_, type);
    const SourceRange where = builder_.origin.range;
    try {
        if (fold(fmt::format("__is_trivially_constructible({})", type->spelling), where).expr() == builder_.always)
            return zero(exprs_, type);
    } catch (const Rejection&) {  // A type may have no name.
        if (type->is_opaque) return zero(exprs_, type);
    }
    // Members may have initialisers of their own.
    try {
        return Value{type, fold(type->spelling + "{}", where).leaves};
    } catch (const Rejection&) {
        return std::nullopt;
    }
}

Value Elaborator::default_value(const TypeRef& type) {
    if (std::optional<Value> constant = constant_default(type)) return std::move(*constant);
    return is_array(*type) ? aggregate(type, {}) : host_call(type->spelling, {}, builder_.origin.range);
}

}  // namespace cgc::elaborate
