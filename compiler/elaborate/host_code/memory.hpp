// The host's memory at one point of the evaluation. It exists only at compile time: an object's address is a constant
// that no real pointer has, and holds the object's number.
#pragma once

#include "compiler/elaborate/builder.hpp"
#include "compiler/elaborate/host_code/bytes.hpp"

namespace cgc::kernels {
struct Symbol;
}

namespace cgc::elaborate::host {

using ObjectId = uint32_t;
/// The instruction or declaration that makes an object, and the chain of calls that leads there.
using Site = std::pair<const void*, uint32_t>;

constexpr uint64_t largest_object = uint64_t{1} << 31;
/// Symbols come first, and the heap last.
constexpr ObjectId first_stack_object = 1 << 18, first_heap_object = 1 << 20, last_object = (1 << 24) - 1;

struct Object {
    enum class Kind { stack, heap, pinned, global, device_allocation };

    Kind kind = Kind::stack;
    uint64_t size = 0;
    Site site;
    ir::BodyId region = 0;  ///< Where it was made.
    Contents contents;
    /// Where it is instead, once the device needs it, or the compiler can't follow its contents.
    std::optional<Expr> home;
    /// The global that it is or belongs to. If that is the user's and mutable, the bytes that are certainly assigned.
    const kernels::Symbol* global = nullptr;
    std::vector<bool> assigned;
    std::optional<Expr> exists_if;  ///< Set if only some paths have allocated it, or have not freed it.
};

/// Copies share the objects that neither changes. A global is here only once it has changed.
using Memory = std::map<ObjectId, std::shared_ptr<Object>>;

struct HostAddress {
    ObjectId object = 0;
    Expr offset;  ///< i64
};

/// What all states of memory have in common.
class AddressSpace {
public:
    explicit AddressSpace(Builder& builder) : builder_(builder), exprs_(builder.exprs) {}

    /// The globals as the program starts.
    Memory initial;
    /// The states between a graph's statements. Each run of a graph has the current one's index as its first cell.
    std::vector<Memory> states{1};

    ObjectId symbol_count = 0;  ///< They have the first numbers, and are loaded when first used.
    ObjectId stack_end = first_stack_object, heap_end = first_heap_object;  ///< No object has had a later number.

    Expr address_of(ObjectId object) const;
    /// Empty unless the pointer is certainly into one host object.
    std::optional<HostAddress> split(Expr pointer) const;
    /// A pointer that is a choice of others, as its condition and those two.
    std::optional<std::array<Expr, 3>> split_choice(Expr pointer) const;
    /// Whether a value may point into a host object that exists.
    bool points_into(const Memory& memory, Expr value) const;
    /// A pointer to an object that has moved becomes one to its home, so that it has only one address.
    Expr follow_move(const Memory& memory, Expr pointer) const;
    /// Two pointers in a form to compare or subtract. If they are into one host object, that has no address in it.
    std::pair<Expr, Expr> comparable(const Memory& memory, Expr left, Expr right) const;
    const Object* find(const Memory& memory, ObjectId object) const;
    Object& change(Memory& memory, ObjectId object) const;
    void erase_where(Memory& memory, ObjectId object, Expr condition) const;
    /// Calls `visit(object, span, value in before, value in after)` for each scalar that differs.
    void for_each_difference(const Memory& before, const Memory& after,
                             const std::function<void(ObjectId, Span, Expr, Expr)>& visit) const;

    /// A value that a graph can't know, such as the time. It may be computed with, but only printed.
    Expr unknown(const std::string& what);
    /// One that is unknown only because a loop runs on the device, and so may not even be printed or tested.
    Expr hidden(const std::string& what, LoopPlan* unrollable);
    void check_not_hidden(Expr value) const;
    bool is_unknown(Expr value) const { return exprs_.has(value, Op::condition); }
    void check_known(Expr value) const;
    const std::string& describe_unknown(Expr value) const;

    /// Like the builder's, but it keeps host pointers and unknown values off the device.
    Expr stabilise(Expr value, ir::Assign& assign) const;
    void stabilise(std::span<Expr> values) const;
    /// Like the builder's, but what `std::min` and `std::max` give shows its bound.
    Expr choose(Expr condition, Expr if_true, Expr if_false) const;
    Memory merge(Expr condition, const Memory& if_true, const Memory& if_false) const;

    /// The same for states, by their cells.
    Expr merge_states(Expr condition, Expr if_true, Expr if_false);
    Expr add_state(Memory memory);

private:
    /// Whether any constant in it looks like an address.
    bool has_tag(Expr value) const;
    bool is_host_pointer(Expr value) const;
    /// As `split`, through choices too.
    std::optional<HostAddress> split_choices(Expr pointer, int depth) const;
    Expr existence(const Object* object) const;
    void set_existence(Memory& memory, ObjectId object, Expr condition) const;

    Builder& builder_;
    ir::ExprPool& exprs_;
    struct Unknown {
        std::string what;
        std::optional<LoopPlan*> hidden_by;
    };
    std::vector<Unknown> unknowns_;
    mutable std::vector<bool> has_tag_;  ///< By expression, as far as any has been asked about.
};

}  // namespace cgc::elaborate::host
