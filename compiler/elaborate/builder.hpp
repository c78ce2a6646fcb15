// Appends to the graph, and knows when each value is known and where it came from.
//
// A *stable* expression keeps its value whatever runs later: it loads only from slots, and a slot is written once,
// or once a trip if it carries a variable round a loop. Variables and launches hold only stable expressions.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "compiler/elaborate/value.hpp"
#include "compiler/ir/graph.hpp"

namespace cgc::elaborate {

/// Gives a variable a value until the end of the scope.
template <class T>
class ScopedValue {
public:
    ScopedValue(T& variable, std::type_identity_t<T> value)
        : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
    ScopedValue(const ScopedValue&) = delete;
    ScopedValue& operator=(const ScopedValue&) = delete;
    ~ScopedValue() { variable_ = std::move(saved_); }

private:
    T& variable_;
    T saved_;
};

/// What earlier attempts have learnt about a loop. The mode only moves down the list, so the attempts end.
struct LoopPlan {
    enum class Mode { try_unrolling, roll, must_unroll, cannot_unroll };

    /// A loop that would leave more nodes than this stays a loop, if it may.
    static constexpr size_t unrolled_nodes = 4096;

    /// Throws Retry.
    [[noreturn]] void change(Mode to);

    Mode mode = Mode::try_unrolling;
    Note reason;  ///< Why it must be unrolled.
    /// The leaves that change from trip to trip, by their variable's declaration.
    std::set<std::pair<const Node*, size_t>> carried;
    bool returns = false;
};

/// A chain of calls adds no more to a diagnostic.
inline constexpr size_t most_notes = 8;

/// Thrown after a change of plan. The loop starts again if it is running; otherwise the whole graph does.
struct Retry {
    const LoopPlan* loop = nullptr;
};

/// A rejection of what is sure to go wrong if it runs, though it may never run.
struct Fault : Rejection {};

/// Thrown past one of the language's limits.
struct LimitReached {
    Diagnostic diagnostic;
};

/// Where a slot's value comes from.
struct Provenance {
    Note note;  ///< Empty if it only holds `sources`. With no sources, it can only be known on the device.
    std::vector<Expr> sources;
    LoopPlan* loop = nullptr;  ///< If unrolling a loop would do without the slot.
};

/// An enclosing `if` or loop that isn't decided at compile time.
struct Control {
    SourceRange range;
    Expr condition;
    LoopPlan* loop = nullptr;
    const Control* outer = nullptr;
};

class Builder {
public:
    struct Position {
        ir::Body* region = nullptr;
        ir::BodyId loop_region = 0;  ///< The innermost loop's body.
        Expr path;                   ///< Known at launch, and true whenever this position is reached.
        const Control* control = nullptr;
    };

    struct Checkpoint {
        size_t nodes_here, nodes, undo_steps, requirements;
        uint32_t conditions;
    };

    Builder();
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;

    ir::Graph graph;
    ir::ExprPool& exprs = graph.exprs;
    const Expr always = exprs.boolean(true);
    const Expr never = exprs.boolean(false);
    Position position;
    ir::Origin origin;  ///< Of the nodes emitted now.
    /// Only types matter, as in `sizeof`: checks pass, and what is emitted will be rolled back.
    bool unevaluated = false;
    /// A variable was moved to memory too late, so the graph is wrong. The attempt goes on only to find the others.
    bool has_late_spill = false;

    /// A launch's grid may be any device value.
    void emit(decltype(ir::Node::work) work, std::string name);
    /// Gives what an action emits where `condition` holds, as the body of an `if` to come.
    ir::Body write_arm(Expr condition, SourceRange where, const std::function<void()>& action);
    /// `decision` holds the stores that go with it.
    void emit_if(Expr condition, ir::Assign decision, ir::Body if_true, ir::Body if_false);
    size_t node_count() const { return node_count_; }
    ir::Body new_region() { return {++last_region_}; }
    ir::KernelId kernel_id(uint32_t unit, const kernels::Kernel& kernel);

    /// `bytes` is the size at this launch.
    ir::BufferId add_buffer(ir::Buffer buffer, Expr bytes, bool is_host = false);
    /// The most that an array with these extents may take. Rejects one that has no bound.
    uint64_t bound_on_bytes(const std::vector<Expr>& extents, uint64_t element_size, std::string_view name,
                            SourceRange range);
    /// Returns the address of room for one value.
    Expr add_temporary(std::string name, const Type& type, SourceRange declaration, ir::BodyId region);
    Expr add_slot(ScalarType type, Provenance provenance);
    Expr variable_address(uint32_t unit, const kernels::DeviceVariable& variable, SourceRange use);
    Provenance& provenance(Expr slot) { return facts_[exprs[slot].index].provenance; }
    /// Null unless the pointer is certainly into one buffer.
    const ir::Buffer* buffer_of(Expr pointer);
    /// Whether a pointer may be into device memory that the host can't reach.
    bool may_be_on_device(Expr pointer);

    bool may_be_constant_memory(Expr pointer) const;

    Value load(Expr pointer, const TypeRef& type, SourceRange range);
    void store(Expr pointer, const Value& value, SourceRange range);

    bool is_slot(Expr pointer) const;
    bool is_stable(Expr value) const;
    /// A stable expression with the value that `value` has when `assign` runs.
    Expr stabilise(Expr value, ir::Assign& assign);
    void stabilise(std::span<Expr> values);
    /// Like `stabilise`, for an i64 whose bounds matter: a load of a slot would seem to have none.
    Expr stabilise_count(Expr count);
    /// Gives a launch the i64 bytes of dynamic shared memory that it asks for, or if that isn't known at compile time,
    /// a bound on them. `most` is what the architecture allows.
    void reserve_shared_memory(ir::Launch& launch, Expr bytes, int64_t most, SourceRange range);
    /// Gives a variable's name to the slots that hold exactly its values and have no variable's name yet.
    void name_slots(std::span<const Expr> values, std::string_view name);
    /// Like `stabilise`, but what the launch decides of the condition stays known at launch.
    Expr stabilise_condition(Expr condition, ir::Assign& assign);
    /// A select that keeps a pointer's buffer where both sides have the same.
    Expr choose(Expr condition, Expr if_true, Expr if_false);
    /// A condition known at launch that holds whenever `condition` is `outcome`.
    Expr implied_at_launch(Expr condition, bool outcome = true);

    /// Refuses the compilation if `condition` is false, or the launches that get here with it false. Returns whether
    /// that is left to the launch. Nothing is checked on the device.
    bool require(Expr condition, SourceRange range, const std::function<std::string()>& message);
    /// Like `require`, for a fault that does no harm unless it runs: under a device condition it refuses no launch.
    void require_if_reached(const std::function<void()>& requirements);
    /// Whether `bytes` from `pointer` are within its buffer. Empty if the buffer isn't known.
    std::optional<Expr> has_room(Expr pointer, Expr bytes);
    /// Requires `bytes` from `pointer` to be within its buffer.
    void require_room(Expr pointer, Expr bytes, SourceRange range, std::string_view what);
    /// Rejects a value that is known too late, unless unrolling a loop may help.
    void need(Expr value, Known by, SourceRange range, std::string_view what);
    /// Throws Retry if `value` is a device value only because of loops that can be unrolled.
    void try_unrolling_for(Expr value, const Note& reason);
    /// Throws Retry unless the loop is null or can't be unrolled.
    static void try_unrolling(LoopPlan* loop, const Note& reason);
    /// Rejects `what` under control flow that runs on the device, unless unrolling a loop may help.
    void need_no_control_flow(SourceRange range, std::string_view what);

    Checkpoint checkpoint() const;
    /// Forgets what was added since. The position must be the same.
    void roll_back(const Checkpoint& checkpoint);
    void on_roll_back(std::function<void()> undo) { undo_.push_back(std::move(undo)); }

    std::vector<SourceRange> parameter_ranges;  ///< For notes.

private:
    struct BufferFacts {
        Expr bytes;
        bool is_host = false;
        Provenance provenance;
        std::optional<Expr> held;  ///< The one value that a slot is ever given.
    };
    struct Trace {
        std::vector<Note> device_sources, loops, parameters;
        LoopPlan* unrollable = nullptr;
    };

    Trace trace(Expr value);
    /// The same value, in a form that shows the ranges of what its slots hold, so many slots deep.
    Expr with_bounds(Expr value, int depth);

    std::vector<BufferFacts> facts_;
    std::map<const kernels::Kernel*, ir::KernelId> kernel_ids_;
    std::map<std::pair<uint32_t, std::string>, ir::BufferId> variable_buffers_;
    std::map<Expr, SourceRange> reads_;  ///< The latest place where each load was written.
    std::set<std::pair<Expr, uint32_t>> required_;
    std::vector<std::function<void()>> undo_;
    size_t node_count_ = 0;
    ir::BodyId last_region_ = 0;
};

}  // namespace cgc::elaborate
