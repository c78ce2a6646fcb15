// The variables of one run of a graph, and the places that expressions name.
#pragma once

#include <unordered_map>

#include "compiler/elaborate/builder.hpp"
#include "compiler/elaborate/host_code/memory.hpp"

namespace cgc::elaborate {

/// All that statements change, in one flat list so that branches can copy and merge it. The first names the state of
/// the host's memory. A variable has one cell for its address, once it is in memory, and then one for each leaf.
using Cells = std::vector<Expr>;
constexpr Expr unset{UINT32_MAX};
/// Copying or comparing this many takes about as long as a step of evaluation.
constexpr size_t cells_in_a_step = 512;

struct Variable {
    const Node* name = nullptr;
    SourceRange declaration;
    TypeRef type;  ///< Null if its declaration failed.
    Shape shape;
    bool is_const = false;
    bool is_element = false;      ///< State or a parameter without brackets: an array of one, used like a scalar.
    bool is_host_object = false;  ///< It is in the host's memory, and its type has only a spelling.
    size_t cell = 0;
    size_t leaves = 0;
    size_t scope = 0;
    std::vector<Shape> members;  ///< Of a list of arrays, which is a constant array of pointers.
};

/// An lvalue, or part of a value.
struct Place {
    enum class In { value, variable, memory };
    /// The place starts at `leaf` if `condition` holds. An index that isn't constant gives several choices.
    struct Choice {
        Expr condition;
        size_t leaf = 0;
    };

    In in = In::value;
    TypeRef type;
    Value whole;  ///< value: the one that the place is part of. memory: a pointer to the place.
    size_t variable = 0;
    std::vector<Choice> choices;  ///< Empty for the whole of a value or a variable.
    std::optional<Expr> offset;   ///< In bytes, where there are choices.
    bool is_const = false;
    std::optional<Expr> home;  ///< Where a constant is in device memory, if it is.

    static Place of(Value value) { return {In::value, value.type, std::move(value)}; }
    static Place at(Value pointer);
};

/// The variables that must be in memory before a statement starts, since it takes their addresses under device
/// control flow.
using Spills = std::map<const Node*, std::set<const Node*>>;

class Variables {
public:
    class Scope {
    public:
        explicit Scope(Variables& variables);
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;
        ~Scope();

    private:
        Variables& variables_;
    };

    Variables(Builder& builder, host::AddressSpace& host_space, Spills& spills)
        : builder_(builder), host_space_(host_space), spills_(spills) {}

    Cells cells{Expr{}};
    Expr& host_state() { return cells.front(); }
    /// The buffers that a called graph reaches only through its `in` parameters.
    std::set<ir::BufferId> inputs;

    /// Adds a variable to the innermost scope, with no value yet.
    void declare(Variable variable, Expr address = unset);
    void declare(Variable variable, Value value);
    const Variable* find(std::string_view name) const;
    bool is_in_this_scope(std::string_view name) const { return find(name) && find(name)->scope == scopes_.size() - 1; }
    const std::vector<Variable>& all() const { return variables_; }
    /// The list that the innermost scope's temporaries belong to.
    ir::BodyId region() const { return scopes_.back().region; }
    /// Call before each statement that is directly in the innermost scope.
    void begin_statement(const Node& statement);

    Place place(const Variable& variable) const;
    Place field(const Place& record, std::string_view name, SourceRange range);
    /// An element of a place whose type is an array. The index must have been checked.
    Place element(const Place& array, Expr index);

    /// An array gives a pointer to its first element.
    Value read(const Place& place, SourceRange range);
    /// An array gives all of its elements.
    Value contents(const Place& place, SourceRange range);
    /// `value` must have the place's type.
    void write(const Place& place, Value value, SourceRange range);
    /// A pointer to a place, or to the first element of an array. A variable stays in memory from here on.
    Value address(const Place& place, SourceRange range);
    bool is_input(Expr pointer);
    void check_writable(const Value& pointer, SourceRange range);
    bool is_in_memory(const Place& place) const;

    /// `if_true` where `condition` holds, and `if_false` elsewhere.
    Cells merge(Expr condition, const Cells& if_true, Cells if_false);

private:
    struct ScopeFacts {
        size_t variables = 0;
        size_t cells = 0;
        ir::BodyId region = 0;
        const Node* statement = nullptr;
        ir::BodyId statement_region = 0;
    };

    Place part(const Place& whole, TypeRef type, Expr offset, const std::vector<Place::Choice>& choices);
    void check_storable(Expr value, SourceRange range);
    void spill(const Variable& variable);
    void check_access(const Place& place, const Value& pointer, SourceRange range);

    Builder& builder_;
    host::AddressSpace& host_space_;
    Spills& spills_;
    std::vector<Variable> variables_;
    std::vector<ScopeFacts> scopes_;
    std::unordered_map<std::string_view, std::vector<size_t>> by_name_;
};

}  // namespace cgc::elaborate
