#include "compiler/elaborate/variables.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgc::elaborate {
namespace {

/// Each scalar of a variable is tracked by itself.
constexpr uint64_t largest_variable = 1 << 16;

std::vector<Place::Choice> choices_of(const Place& place, Expr always) {
    return place.offset ? place.choices : std::vector<Place::Choice>{{always, 0}};
}

}  // namespace

Place Place::at(Value pointer) {
    Place place{In::memory, pointer.type->element};
    place.is_const = pointer.type->points_to_const;
    place.whole = std::move(pointer);
    return place;
}

Variables::Scope::Scope(Variables& variables) : variables_(variables) {
    const ir::BodyId region = variables.builder_.position.region->id;
    variables.scopes_.push_back({variables.variables_.size(), variables.cells.size(), region, nullptr, region});
}

Variables::Scope::~Scope() {
    const ScopeFacts& scope = variables_.scopes_.back();
    for (std::vector<Variable>& all = variables_.variables_; all.size() > scope.variables; all.pop_back())
        variables_.by_name_[all.back().name->text].pop_back();
    variables_.cells.resize(scope.cells);
    variables_.scopes_.pop_back();
}

void Variables::declare(Variable variable, Expr address) {
    if (is_in_this_scope(variable.name->text)) {
        reject(variable.declaration, fmt::format("'{}' is declared twice", variable.name->text),
               {{find(variable.name->text)->declaration, "the first declaration is here"}});
    }
    const bool has_leaves = variable.type && address == unset;
    if (has_leaves && variable.type->size > largest_variable)
        reject(variable.declaration, "a variable may take at most 64 KiB; declare a temporary array instead");
    variable.scope = scopes_.size() - 1;
    variable.cell = cells.size();
    variable.leaves = has_leaves ? leaf_count(*variable.type) : 0;
    cells.push_back(address);
    cells.resize(cells.size() + variable.leaves, unset);
    by_name_[variable.name->text].push_back(variables_.size());
    variables_.push_back(std::move(variable));
}

void Variables::declare(Variable variable, Value value) {
    variable.type = value.type;
    variable.shape = value.shape;
    const std::string_view name = variable.name->text;
    declare(std::move(variable));
    host_space_.stabilise(value.leaves);
    builder_.name_slots(value.leaves, name);
    std::ranges::copy(value.leaves, cells.end() - static_cast<ptrdiff_t>(value.leaves.size()));
}

const Variable* Variables::find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() || found->second.empty() ? nullptr : &variables_[found->second.back()];
}

void Variables::begin_statement(const Node& statement) {
    scopes_.back().statement = &statement;
    scopes_.back().statement_region = builder_.position.region->id;
    const auto planned = spills_.find(&statement);
    if (planned == spills_.end()) return;
    std::set<const Variable*> in_order;
    for (const Node* name : planned->second) {
        const Variable* variable = find(name->text);
        if (variable && variable->name == name && cells[variable->cell] == unset) in_order.insert(variable);
    }
    for (const Variable* variable : in_order) spill(*variable);
}

void Variables::spill(const Variable& variable) {
    if (!variable.type) return;
    ir::ExprPool& exprs = builder_.exprs;
    const Expr address = builder_.add_temporary(std::string(variable.name->text), *variable.type, variable.declaration,
                                                scopes_[variable.scope].region);
    ir::Assign assign;
    size_t cell = variable.cell;
    for (const kernels::Leaf& leaf : kernels::leaves(*variable.type)) {
        if (cells[++cell] != unset)
            assign.stores.push_back({exprs.offset(address, exprs.integer(leaf.offset)), cells[cell]});
    }
    for (const ir::Assign::Store& store : assign.stores) check_storable(store.value, builder_.origin.range);
    if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
    cells[variable.cell] = address;
}

Place Variables::place(const Variable& variable) const {
    if (!variable.type) throw Rejection{};
    if (variable.is_host_object)
        reject(builder_.origin.range,
               fmt::format("'{}' is an object of the host's; copy what the device needs of it to variables first",
                           variable.name->text));
    Place place{Place::In::variable, variable.type};
    place.variable = &variable - variables_.data();
    place.is_const = variable.is_const;
    return place;
}

Place Variables::part(const Place& whole, TypeRef type, Expr offset, const std::vector<Place::Choice>& choices) {
    ir::ExprPool& exprs = builder_.exprs;
    Place place = whole;
    place.type = std::move(type);
    place.offset = whole.offset ? exprs.binary(Op::add, *whole.offset, offset) : offset;
    place.choices.clear();
    for (const Place::Choice& outer : choices_of(whole, builder_.always)) {
        for (const Place::Choice& inner : choices)
            place.choices.push_back({exprs.logical_and(outer.condition, inner.condition), outer.leaf + inner.leaf});
    }
    return place;
}

Place Variables::field(const Place& record, std::string_view name, SourceRange range) {
    const Type& type = *record.type;
    if (type.is_opaque)
        reject(range,
               fmt::format("a graph can't use the members of '{}', which is a union or has bit-fields", type.spelling));
    size_t leaf = 0;
    std::vector<std::string> names;
    for (const kernels::Field& field : type.fields) {
        if (field.name == name)
            return part(record, field.type, builder_.exprs.integer(field.offset), {{builder_.always, leaf}});
        leaf += leaf_count(*field.type);
        names.push_back(field.name);
    }
    reject(range, fmt::format("'{}' has no member called '{}'{}", type.spelling, name, did_you_mean(name, names)));
}

Place Variables::element(const Place& array, Expr index) {
    ir::ExprPool& exprs = builder_.exprs;
    const TypeRef& type = array.type->element;
    const Expr offset = exprs.binary(Op::multiply, index, exprs.integer(type->size));
    const bool uses_memory = is_in_memory(array) || (array.home && exprs.known(index) == Known::device);
    if (uses_memory) {
        Value pointer = address(array, {});
        pointer = {kernels::pointer_to(type, array.is_const),
                   {exprs.offset(pointer.expr(), offset)},
                   {.read_only = pointer.shape.read_only}};
        return Place::at(std::move(pointer));
    }
    std::vector<Place::Choice> choices;
    const ir::Interval possible = exprs.range(index).intersect({0, ir::Wide{array.type->count} - 1});
    const size_t leaves = leaf_count(*type);
    for (ir::Wide i = possible.low; i <= possible.high; ++i) {
        const auto position = static_cast<int64_t>(i);
        choices.push_back({exprs.binary(Op::equal, index, exprs.integer(position)), position * leaves});
    }
    return part(array, type, offset, choices);
}

bool Variables::is_in_memory(const Place& place) const {
    if (place.in != Place::In::variable) return place.in == Place::In::memory;
    // A constant is the same in memory and out of it, and out of it it is known earlier.
    const Variable& variable = variables_[place.variable];
    return cells[variable.cell] != unset && (variable.is_element || !variable.is_const);
}

void Variables::check_access(const Place& place, const Value& pointer, SourceRange range) {
    if (place.type->size == 0) reject(range, fmt::format("'{}' has no value", place.type->spelling));
    const Expr bytes = builder_.exprs.integer(place.type->size);
    builder_.require_if_reached([&] { builder_.require_room(pointer.expr(), bytes, range, "this access"); });
}

Value Variables::read(const Place& place, SourceRange range) {
    return is_array(*place.type) ? address(place, range) : contents(place, range);
}

/// Searches by halves, so that a long table doesn't make a deep expression.
static Expr look_up(Builder& builder, Expr offset, std::span<const Place::Choice> choices, const Expr* leaves,
                    const std::vector<kernels::Leaf>& layout) {
    if (choices.size() <= 1) return choices.empty() ? unset : leaves[choices.front().leaf];
    const size_t half = choices.size() / 2;
    const Expr low = look_up(builder, offset, choices.first(half), leaves, layout),
               high = look_up(builder, offset, choices.subspan(half), leaves, layout);
    if (low == unset || high == unset) return low == unset ? high : low;
    const Expr middle = builder.exprs.integer(layout[choices[half].leaf].offset);
    return builder.choose(builder.exprs.binary(Op::less, offset, middle), low, high);
}

/// Of whichever member of a list the place is.
static Shape member_shape(Builder& builder, const std::vector<Shape>& members, const Place& place,
                          const std::vector<kernels::Leaf>& layout) {
    const auto chosen = [&](const auto& extent_of) {
        std::vector<Expr> extents(members.size());
        std::ranges::transform(members, extents.begin(), extent_of);
        return look_up(builder, *place.offset, place.choices, extents.data(), layout);
    };
    Shape shape = members.front();
    shape.length = chosen([](const Shape& member) { return *member.length; });
    for (size_t axis = 0; axis < shape.row.size(); ++axis)
        shape.row[axis] = chosen([&](const Shape& member) { return member.row[axis]; });
    // The index may be in memory that changes later.
    builder.stabilise(shape.row);
    return shape;
}

Value Variables::contents(const Place& place, SourceRange range) {
    if (is_in_memory(place)) {
        const Value pointer = address(place, range);
        check_access(place, pointer, range);
        Value value = builder_.load(pointer.expr(), place.type, range);
        if (place.in == Place::In::variable && !place.offset && !variables_[place.variable].is_element)
            value.shape = variables_[place.variable].shape;
        return value;
    }
    if (place.in == Place::In::value && !place.offset) return place.whole;

    const Variable* variable = place.in == Place::In::variable ? &variables_[place.variable] : nullptr;
    const Expr* leaves = variable ? cells.data() + variable->cell + 1 : place.whole.leaves.data();
    Value value{place.type};
    if (!place.offset) {
        value.leaves.assign(leaves, leaves + variable->leaves);
        value.shape = variable->shape;
    } else {
        value.shape.read_only = variable && variable->shape.read_only && is_pointer(*place.type);
        std::vector<kernels::Leaf> layout;
        if (place.choices.size() > 1) layout = kernels::leaves(variable ? *variable->type : *place.whole.type);
        for (size_t i = 0; i < leaf_count(*place.type); ++i)
            value.leaves.push_back(look_up(builder_, *place.offset, place.choices, leaves + i, layout));
        if (variable && !variable->members.empty() && !place.choices.empty())
            value.shape = member_shape(builder_, variable->members, place, layout);
    }
    if (std::ranges::find(value.leaves, unset) == value.leaves.end()) return value;
    if (builder_.unevaluated) return zero(builder_.exprs, place.type);
    if (!variable || place.offset) reject(range, "this element is out of bounds");
    reject(range, fmt::format("'{}' is used before it has a value", variable->name->text),
           {{variable->declaration, "it is declared here"}});
}

bool Variables::is_input(Expr pointer) {
    const std::optional<ir::BufferOffset> place = builder_.exprs.split(pointer);
    return place && inputs.contains(place->buffer);
}

void Variables::check_storable(Expr value, SourceRange range) {
    if (host_space_.points_into(host_space_.states[host_state().id], value))
        reject(range, "this would keep a pointer to host memory on the device; use an array of the graph");
}

void Variables::check_writable(const Value& pointer, SourceRange range) {
    const ir::Buffer* buffer = builder_.buffer_of(pointer.expr());
    if (buffer && buffer->read_only && buffer->kind == ir::BufferKind::argument) {
        reject(range, fmt::format("can't write to '{}', which is an 'in' array", buffer->name),
               {{buffer->declaration, "declare it 'inout' to write to it"}});
    }
    if (pointer.shape.read_only || is_input(pointer.expr())) reject(range, "can't write to an 'in' array");
    if (pointer.type->points_to_const || (buffer && buffer->read_only))
        reject(range, "can't write to memory that is const");

    const auto picks_input = [&](const auto& self, Expr address, int depth) -> Expr {
        const std::optional<std::array<Expr, 3>> choice = depth > 0 ? host_space_.split_choice(address) : std::nullopt;
        if (choice)
            return builder_.exprs.select((*choice)[0], self(self, (*choice)[1], depth - 1),
                                         self(self, (*choice)[2], depth - 1));
        const ir::Buffer* picked = builder_.buffer_of(address);
        return builder_.exprs.boolean(picked && (picked->read_only || is_input(address)));
    };
    constexpr int deepest_choice = 6;
    const Expr may_write = builder_.exprs.logical_not(picks_input(picks_input, pointer.expr(), deepest_choice));
    builder_.require_if_reached(
        [&] { builder_.require(may_write, range, [] { return "this writes to an 'in' array"; }); });
}

void Variables::write(const Place& place, Value value, SourceRange range) {
    if (place.in == Place::In::value) reject(range, "this can't be assigned to");
    if (is_in_memory(place)) {
        const Value pointer = address(place, range);
        check_writable(pointer, range);
        check_access(place, pointer, range);
        for (const Expr leaf : value.leaves) check_storable(leaf, range);
        return builder_.store(pointer.expr(), value, range);
    }
    const Variable& variable = variables_[place.variable];
    if (variable.is_const) {
        const char* const reason = variable.shape.length
                                       ? "an array can't be assigned or swapped, but a pointer to it can"
                                       : "it is a constant";
        reject(range, fmt::format("can't change '{}': {}", variable.name->text, reason),
               {{variable.declaration, "it is declared here"}});
    }
    const std::vector<Place::Choice> choices = choices_of(place, builder_.always);
    // Each choice repeats the value.
    if (choices.size() > 1) host_space_.stabilise(value.leaves);
    std::vector<Expr> updated;
    for (const Place::Choice& choice : choices) {
        for (size_t i = 0; i < value.leaves.size(); ++i) {
            const Expr old = cells[variable.cell + 1 + choice.leaf + i];
            const bool replaces = choice.condition == builder_.always || old == unset;
            updated.push_back(replaces ? value.leaves[i] : builder_.choose(choice.condition, value.leaves[i], old));
        }
    }
    host_space_.stabilise(updated);
    builder_.name_slots(updated, variable.name->text);
    const Expr* next = updated.data();
    for (const Place::Choice& choice : choices) {
        std::copy_n(next, value.leaves.size(), cells.data() + variable.cell + 1 + choice.leaf);
        next += value.leaves.size();
    }
}

Value Variables::address(const Place& place, SourceRange range) {
    ir::ExprPool& exprs = builder_.exprs;
    Value pointer{place.type};
    Expr start;
    if (place.in == Place::In::memory) {
        start = place.whole.expr();
        pointer.shape.read_only = place.whole.shape.read_only;
    } else if (place.in == Place::In::value) {
        if (place.whole.shape.length) return place.whole;
        if (!place.home && !is_array(*place.type)) reject(range, "this value has no address");
        start = place.home ? *place.home : builder_.add_temporary("array", *place.whole.type, range, region());
        if (!place.home) builder_.store(start, place.whole, range);
    } else {
        const Variable& variable = variables_[place.variable];
        if (variable.shape.length) return contents(place, range);
        const ScopeFacts& scope = scopes_[variable.scope];
        if (cells[variable.cell] == unset) {
            if (scope.statement_region != builder_.position.region->id && !builder_.unevaluated) {
                spills_[scope.statement].insert(variable.name);
                builder_.has_late_spill = true;
            }
            spill(variable);
        }
        start = cells[variable.cell];
        pointer.shape.read_only = variable.is_element && variable.shape.read_only;
    }
    pointer.leaves = {place.offset ? exprs.offset(start, *place.offset) : start};

    for (; is_array(*pointer.type); pointer.type = TypeRef(pointer.type->element)) {
        const Expr extent = exprs.integer(pointer.type->count);
        if (pointer.shape.length) pointer.shape.row.push_back(extent);
        if (!pointer.shape.length) pointer.shape.length = extent;
    }
    pointer.type = kernels::pointer_to(pointer.type, place.is_const);
    return pointer;
}

Cells Variables::merge(Expr condition, const Cells& if_true, Cells if_false) {
    ir::Assign assign;
    if (if_true[0] != if_false[0]) if_false[0] = host_space_.merge_states(condition, if_true[0], if_false[0]);
    for (size_t i = 1; i < if_false.size(); ++i) {
        if (if_true[i] == if_false[i] || if_true[i] == unset) continue;
        if_false[i] = if_false[i] == unset
                          ? if_true[i]
                          : host_space_.stabilise(builder_.choose(condition, if_true[i], if_false[i]), assign);
    }
    if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
    return if_false;
}

}  // namespace cgc::elaborate
