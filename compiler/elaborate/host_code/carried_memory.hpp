// Takes the host's memory round a loop that runs on the device. Each scalar is taken to be the same in every trip,
// until a trip changes it; the loop is then tried again with that scalar in a slot.
#pragma once

#include "compiler/elaborate/host_code/memory.hpp"

namespace cgc::elaborate::host {

/// What the attempts at one run of a loop have learnt.
struct ChangingScalars {
    struct Scalar {
        ScalarType type = ScalarType::u8;
        std::optional<Expr> unknown;  ///< What it holds in place of a slot's value.
    };
    std::map<std::pair<ObjectId, uint64_t>, Scalar> by_place;
};

class CarriedMemory {
public:
    /// Call before the loop. `unrollable` is the loop's plan, if unrolling it may help.
    CarriedMemory(Builder& builder, AddressSpace& space, ChangingScalars& changing, const Memory& entry,
                  SourceRange loop, LoopPlan* unrollable);

    /// At the start of each trip.
    const Memory& top() const { return top_; }
    /// Only the slots that are read get values.
    void note_reads(const ir::Body& trip);
    void read_all();

    /// Takes the memory that the next trip starts with. True if the loop must be tried again.
    bool learn(const Memory& next);
    /// Has the loop unrolled if a value that it carries is a pointer that only the compiler can follow.
    void check_portable(Expr value) const;
    /// A value of the last trip, in a form that outlives it. It is needed only where `condition` holds.
    Expr after_loop(Expr value, Expr condition);
    Memory after_loop(const Memory& memory, Expr condition);

    /// Adds the stores before the loop and at the end of a trip. With `is_conditional`, the next values may not have
    /// been computed unless `again`. Returns the number of trips, if that is known.
    std::optional<uint64_t> finish(Expr again, bool is_conditional, ir::Assign& before, ir::Assign& after);

private:
    struct Cell {
        ObjectId object = 0;
        Span span;
        Expr slot, first, current, next;
        bool is_read = false;
        bool is_read_after = false;
    };

    void note_read(Expr value);
    bool is_made_in_trip(Expr value, size_t first_buffer) const;
    bool is_changing_host_pointer(Expr value) const;
    Expr add_slot(ScalarType type);
    [[noreturn]] void unroll_or_reject(const std::string& message) const;

    Builder& builder_;
    ir::ExprPool& exprs_;
    AddressSpace& space_;
    ChangingScalars& changing_;
    const Memory entry_;
    Memory top_, next_;
    const SourceRange loop_;
    LoopPlan* const unrollable_;
    const ir::BodyId outer_region_;
    const size_t first_buffer_;
    size_t first_trip_buffer_ = 0;
    std::vector<Cell> cells_;
    std::map<Expr, size_t> by_current_;
    std::vector<ir::Assign::Store> results_;
};

}  // namespace cgc::elaborate::host
