// Runs the LLVM IR of host code at compile time, as the elaborator runs statements: what is known is evaluated, and
// what isn't becomes expressions and nodes. Every value that it holds is stable, in the builder's sense.
// Each group of members below is defined in the file that it names.
#pragma once

#include <llvm/IR/DataLayout.h>
#include <llvm/IR/Instructions.h>

#include "compiler/elaborate/host_code/carried_memory.hpp"
#include "compiler/elaborate/host_code/graph_writer.hpp"
#include "compiler/elaborate/host_code/structure.hpp"
#include "compiler/kernels/host_code/host_unit.hpp"

namespace cgc::elaborate::host {

class Evaluator {
public:
    Evaluator(Builder& builder, AddressSpace& space, GraphWriter& writer, HostPlans& plans)
        : builder_(builder), exprs_(builder.exprs), space_(space), writer_(writer), plans_(plans) {
        space.initial[check_object] = std::make_shared<Object>();
    }

    /// The state that the members below read and change.
    Memory memory;
    std::vector<Diagnostic> warnings;

    // calls.cpp
    /// Runs an entry for the statement at `site`.
    void run(kernels::HostUnit& unit, const llvm::Function& entry, const std::vector<Expr>& arguments, Site site);

    /// For an entry that has called `cgc_end_of_call`: whether the end of its temporary objects, which came after that,
    /// added work, changed other objects, or took away what the result points to.
    bool have_temporaries_mattered(std::span<const Expr> result);

    // objects.cpp
    /// `bytes` may be known only at launch.
    Expr allocate(Object::Kind kind, Expr bytes, Site site);
    void release(Expr pointer);
    /// The same memory for a kernel. A host object moves to the device for good.
    Expr on_device(Expr pointer);

    // globals.cpp
    /// Call before the graph's first statement.
    void move_planned_globals();
    /// Call after its last. Rejects, or warns of, what one launch would have left for the next or for the application.
    void check_globals();

    // accesses.cpp
    Bytes load(Expr pointer, uint64_t size, ScalarType word);
    void store(Expr pointer, uint64_t size, const Bytes& bytes, uint64_t alignment);
    Value load(Expr pointer, const TypeRef& type);
    /// With pinned memory moved to the device, and any other that the value itself points to.
    Value for_kernel(Value value);

private:
    using Block = Structure::Block;
    using Arguments = std::vector<Bytes>;
    using Symbol = kernels::Symbol;

    struct Frame {
        kernels::HostUnit& unit;
        const Structure& structure;
        const llvm::DataLayout& layout;
        uint32_t path;
        int depth;
        bool is_users;
        llvm::DenseMap<const llvm::Value*, Bytes> registers{0};
        const llvm::Instruction* instruction = nullptr;
        const Frame* caller = nullptr;
        Expr more_arguments;
    };

    /// One of the ways in which some blocks end. A list's conditions exclude each other, and one of them holds.
    /// The values that a jump gives its target's phis, or that a function returns, are in `edge_object`.
    struct Exit {
        Block target = nullptr;  ///< Null for a return.
        Expr condition;
        Memory memory;
    };
    /// Empty if the program ends instead, for the reason in `stop_`.
    using Exits = boost::container::small_vector<Exit, 1>;
    using Action = llvm::function_ref<Exits()>;
    static constexpr ObjectId edge_object = 0;
    /// Holds `failed_check`.
    static constexpr ObjectId check_object = first_stack_object - 1;

    struct MemberArray {
        ObjectId object = 0;
        ir::Interval bytes;
    };

    SourceRange where() const { return builder_.origin.range; }
    Site site() const { return {frame_->instruction, frame_->path}; }
    [[noreturn]] void fault(std::string message) const { throw Fault{{{{where(), std::move(message)}}}}; }
    void warn(SourceRange range, std::string message);

    // control_flow.cpp
    Exits enter(Block block);
    Exits run_block(Block block);
    Exits leave(const llvm::Instruction& terminator);
    Exits jump(Block from, Block to);
    Exits choose_case(const llvm::SwitchInst& choice, Expr value, llvm::ArrayRef<Block> targets);
    Exits exit_to(Block target, const Arguments& values);
    Bytes take_edge_value(size_t index);
    Exits branch(Expr condition, Action if_true, Action if_false);
    /// Runs an action on each side of a choice, and gives the `size` bytes that the chosen one returns.
    Bytes on_either_side(const std::array<Expr, 3>& choice, uint64_t size, llvm::function_ref<Bytes(Expr)> action);
    /// Runs an action on the paths of `exits` that lead to `target`.
    void go_on(Exits& exits, Block target, Action action);
    /// Leaves an arm's nodes in `body`. If the program ends there, the graph refuses the condition instead.
    Exits run_arm(Expr condition, ir::Body& body, Action action);
    void emit_if(Expr condition, ir::Body if_true, ir::Body if_false);
    void join(Exits& exits, Expr condition, Exit exit);
    void note_stop(Block block);
    void refuse(Expr condition);

    // loops.cpp
    Exits run_loop(Block header);
    Exits unroll(Block header, LoopPlan& plan);
    Exits roll(Block header, LoopPlan& plan, ChangingScalars& changing);

    // instructions.cpp
    /// False if the program ends.
    bool execute(const llvm::Instruction& instruction);
    Bytes value_of(const llvm::Value& value);
    Bytes constant(const llvm::Constant& constant, kernels::HostUnit& unit, const llvm::DataLayout& layout);
    ScalarType scalar_type(const llvm::Type& type) const;
    Expr scalar(const llvm::Value& value) { return scalar(value_of(value), *value.getType()); }
    Expr scalar(const Bytes& bytes, const llvm::Type& type);
    Expr with_sign(Expr value, bool is_signed);
    Expr stable(Expr value);
    Expr arithmetic(const llvm::BinaryOperator& instruction);
    Expr compare(const llvm::CmpInst& instruction);
    Bytes cast(const llvm::CastInst& instruction);
    Expr element_address(const llvm::GetElementPtrInst& instruction);
    /// The member array, if any, that an access with a late index must stay within.
    std::optional<MemberArray> member_array(const llvm::Value& pointer);
    Bytes aggregate(const llvm::Instruction& instruction);
    Bytes choose(Expr condition, const Bytes& if_true, const Bytes& if_false, uint64_t size);
    Bytes update(const llvm::AtomicRMWInst& instruction);
    [[noreturn]] void reject_instruction(const llvm::Instruction& instruction) const;

    // calls.cpp
    std::optional<Bytes> call(const llvm::CallInst& instruction);
    std::optional<Bytes> call(const llvm::CallInst& instruction, const Symbol& callee);
    Bytes call_through(const llvm::CallInst& instruction, Expr pointer);
    std::optional<Bytes> call(kernels::HostUnit& unit, const llvm::Function& function, Arguments arguments, Site site);
    const Symbol& function_at(Expr address);
    Bytes intrinsic(const llvm::CallInst& instruction, llvm::Intrinsic::ID id);
    Bytes modelled(const llvm::CallInst& instruction, llvm::Intrinsic::ID id);
    Expr count_bits(Expr value, llvm::Intrinsic::ID id);
    Bytes fold(const llvm::Instruction& instruction);
    /// Lays out a variadic call's last arguments as `va_arg` finds them on the stack.
    Expr stack_arguments(llvm::ArrayRef<Bytes> arguments);
    void start_arguments(Expr list);
    std::optional<Expr> math(std::string_view name, const llvm::CallInst& instruction);

    // primitives.cpp
    std::optional<Bytes> primitive(std::string_view name, const llvm::CallInst& instruction);
    Expr fitted(Expr value, Expr least, Expr most);
    Expr parse_number(const std::vector<Expr>& arguments, ScalarType type);
    Expr texture(const std::vector<Expr>& arguments);
    void launch(const std::vector<Expr>& arguments);
    /// For a kernel or a device variable.
    Module& module_of(const Symbol& symbol);
    const kernels::Kernel& kernel_for(const Symbol& symbol);
    /// `code` is what follows the kernel's name.
    void launch_generated(const std::string& name, const std::string& code, std::vector<Expr> arguments, Expr blocks,
                          int64_t threads);

    // printing.cpp
    struct Printout {
        std::string format;
        std::vector<std::variant<Expr, std::string>> items;
        std::string unknown;  ///< What it depends on that a graph can't know, or "".
    };
    Printout read_format(const std::vector<Expr>& arguments);
    void print(std::vector<Expr> arguments);
    /// As `snprintf`. A text that isn't known is taken to end within `array_bytes`.
    Expr print_to_text(Expr to, Expr room, const std::vector<Expr>& arguments, uint64_t array_bytes = INT64_MAX);
    /// The format, and what is left of a `va_list`.
    std::vector<Expr> read_list(Expr format, Expr list);
    void check_stream(Expr stream);
    /// Sets `unknown`, if it is given, rather than reject a text that a graph can't know.
    std::string read_text(Expr pointer, int64_t most = INT64_MAX, std::string* unknown = nullptr);
    /// Notes that the program stops where a condition that only the device knows holds. Checks are scalar work until
    /// the next launch, so that a run of them needs one kernel.
    void stop_on_device(Expr condition, const std::string& message);
    /// The number of the message of a check that has failed since the last report, or else 0.
    Expr failed_check(const Memory& state);
    void report_checks();

    // objects.cpp
    const Object& object_at(ObjectId id);
    void release(Expr pointer, Expr condition);
    void note_stored(const ir::BufferOffset& place, const Piece& piece);
    /// Whether a pointer may have been loaded from where one to host memory is stored.
    bool may_be_stored(Expr pointer);
    void release_one_of(const std::set<ir::BufferId>& buffers);
    Expr allocate_on_device(Expr bytes, const kernels::ArrayHint& hint, bool is_hosts);
    const kernels::ArrayHint& hint();

    // globals.cpp
    Expr address_of(const Symbol& symbol);
    /// Runs the initialisers whose order matters.
    void start_program(kernels::HostUnit& unit);
    void load_global(ObjectId id);
    /// `made`, and all that the code, if any, makes or changes, become part of the program's initial memory.
    void run_before_main(const Symbol& owner, const llvm::Function* code, Memory made);
    void note_static_set_up(const Symbol& guard);
    void warn_of_restart(SourceRange range, const Symbol& variable);
    void note_access(ObjectId id, uint64_t offset, uint64_t size, bool writes);
    void note_move(ObjectId id, ir::BufferId home);
    /// The same for a global that has moved to the device.
    void note_device_access(Expr pointer, Expr bytes, bool writes);

    // accesses.cpp
    /// The offsets that an access may have in a host object, or none if there are too many to follow.
    std::vector<uint64_t> offsets_of(const HostAddress& address, uint64_t size);
    Bytes load_from_device(Expr pointer, uint64_t size, ScalarType word);
    void store_to_device(Expr pointer, uint64_t size, Bytes bytes, uint64_t alignment);
    /// Like `on_device`, but constants are read from a table, and stay on the host too.
    Expr readable_on_device(Expr pointer);
    bool is_on_host(Expr pointer);
    /// Whether it leads to a function or a table of them, which never moves.
    bool is_code(Expr pointer) const;

    // transfers.cpp
    void copy(Expr to, Expr from, Expr bytes, uint64_t alignment = 0);
    /// The two may overlap.
    void move(Expr to, Expr from, Expr bytes, uint64_t alignment);
    void fill(Expr to, Expr byte, Expr bytes);
    struct Rows {
        Expr pointer, pitch;
    };
    /// Copies `from`, or else fills with `byte`.
    void transfer_rows(Rows to, std::optional<Rows> from, Expr byte, Expr width, Expr height);
    void upload(Expr to, uint64_t size, const Bytes& bytes, ScalarType word);
    /// A device variable that holds the constants among the bytes.
    Expr constant_table(uint64_t size, const Bytes& bytes);
    /// The widest element that suits a transfer. The counts and the pointers' offsets are multiples of it.
    ScalarType word_for(std::initializer_list<Expr> pointers, std::initializer_list<Expr> counts,
                        uint64_t alignment = 0);
    Expr count_of(Expr bytes, ScalarType word);

    Builder& builder_;
    ir::ExprPool& exprs_;
    AddressSpace& space_;
    GraphWriter& writer_;
    HostPlans& plans_;

    Frame* frame_ = nullptr;
    std::map<const llvm::Function*, Structure> structures_;
    uint64_t steps_ = 0;
    uint64_t device_accesses_ = 0;
    std::optional<MemberArray> accessed_member_;
    Diagnostic stop_;
    /// As things stood at `cgc_end_of_call`.
    struct EndOfCall {
        size_t nodes = 0;
        Memory memory;
    };
    std::optional<EndOfCall> end_of_call_;
    std::vector<std::string> check_messages_;
    std::vector<Expr> configurations_;  ///< Of the launches whose arguments are being evaluated.

    std::vector<const Symbol*> symbols_{nullptr};  ///< By object.
    std::map<const Symbol*, ObjectId> objects_;
    ObjectId next_on_stack_ = first_stack_object;
    std::map<ir::BufferId, ObjectId> device_allocations_;
    std::set<ir::BufferId> moved_;  ///< The buffers that stand for host memory.
    /// The bytes of each buffer that have been given pointers to host memory, and the objects that those lead to.
    std::map<ir::BufferId, std::set<std::pair<ir::Wide, ir::Wide>>> stored_pointers_;
    std::set<Site> stored_objects_;
    std::set<ObjectId> registered_;  ///< By `cudaHostRegister`.
    int64_t handle_count_ = 0;
    bool is_before_main_ = false;
    /// By unit, once it has started: why its initialisers couldn't all be run.
    std::map<const kernels::HostUnit*, Rejection> start_failures_;

    /// How the graph has used a mutable global's first value.
    struct FirstValue {
        std::vector<bool> is_read;
        SourceRange read;
        bool is_only_tested = true;
    };
    std::map<ObjectId, FirstValue> first_values_;
    std::map<ObjectId, SourceRange> writes_;
    Memory statics_as_set_up_;

    /// How host code has used a mutable global since it moved to the device.
    struct MovedGlobal {
        ObjectId object = 0;
        /// Hulls of the bytes that may have been written, and of those read first below and above them.
        std::optional<ir::Interval> written;
        std::array<std::optional<ir::Interval>, 2> read_first;
        SourceRange read;
        std::optional<SourceRange> overwrites_read;
    };
    std::map<ir::BufferId, MovedGlobal> moved_globals_;
};

}  // namespace cgc::elaborate::host
