// Runs a graph's statements at compile time. What is known is evaluated; what isn't becomes nodes and expressions.
// Each group of members below is defined in the file that it names.
#pragma once

#include "compiler/elaborate/host_code/graph_writer.hpp"
#include "compiler/elaborate/operators.hpp"
#include "compiler/elaborate/program.hpp"
#include "compiler/elaborate/variables.hpp"

namespace cgc::elaborate {

namespace host {
class Evaluator;
}

/// Names a chain of calls: 0 is the compiled graph itself.
using CallPath = uint32_t;

/// What is kept from one attempt at the graph to the next.
struct Plans {
    std::map<std::pair<const Node*, CallPath>, LoopPlan> loops;
    std::map<std::pair<const Node*, CallPath>, CallPath> calls;
    Spills spills;
    HostPlans host;
};

/// The rejection of a host object as a value.
struct OnlyForHost : Rejection {};

/// How a statement ends. The conditions are stable, assume that the statement started, and exclude each other.
struct Flow {
    struct Jump {
        Expr condition;  ///< False if the statement never jumps this way.
        Cells cells;     ///< Of the variables that are still in scope where it lands.
    };

    Expr falls_through;
    Jump breaks, continues;
    Expr returns;
};

class Elaborator : GraphWriter {
public:
    Elaborator(Program& program, Plans& plans, const format::Request& request, const kernels::Target& target)
        : program_(program), plans_(plans), request_(request), target_(target) {}

    /// Throws Retry if it must be tried again, by a new Elaborator with the same plans.
    ir::Graph run(Diagnostics& diagnostics);
    std::vector<format::DeclaredParameter> signature();
    /// What `run` has reported.
    const std::vector<Diagnostic>& errors() const { return errors_; }

private:
    /// One run of a graph, or the parameters of one call of an extern.
    struct Frame {
        Frame(Elaborator& owner, Callable callable, CallPath path, const Frame* caller, SourceRange call);

        Callable callable;
        CallPath path;
        const Frame* caller;
        SourceRange call;
        Variables variables;
        Variables::Scope scope{variables};

        std::map<std::string_view, const Node*> labels;
        std::map<std::string_view, std::map<ir::BodyId, uint32_t>> latest_runs;  ///< A label's last mark in each list.
        std::optional<size_t> loop_cells;  ///< How many cells there are at the top of the innermost loop.
        std::vector<Expr> host_states_at_returns;
    };

    /// Makes a frame the current one until the end of the scope. The host's memory goes there and back.
    class InFrame {
    public:
        InFrame(Elaborator& owner, Frame& frame)
            : outer_(*owner.frame_),
              frame_(frame),
              inside_(owner.frame_, &frame),
              in_file_(owner.expansion_, std::nullopt) {
            frame.variables.host_state() = outer_.variables.host_state();
        }
        ~InFrame() { outer_.variables.host_state() = frame_.variables.host_state(); }

    private:
        Frame &outer_, &frame_;
        ScopedValue<Frame*> inside_;
        ScopedValue<std::optional<SourceRange>> in_file_;
    };

    Module& module() const override { return *frame_->callable.module; }
    Variables& variables() const { return frame_->variables; }
    SourceRange range(const Node& node) const { return expansion_ ? *expansion_ : module().range(node); }

    struct Extents;

    // graphs.cpp
    void declare_parameter(const syntax::Parameter& parameter, uint32_t index);
    /// Makes the buffer of the application's array, and gives its address.
    Expr add_argument(const syntax::Parameter& parameter, uint32_t index, const Type& element, const Extents& size);
    Value initial_value(const syntax::Parameter& parameter, const TypeRef& type);
    format::Parameter describe(const syntax::Parameter& parameter);
    TypeRef parameter_type(const syntax::Parameter& parameter);
    Flow run_body();
    void call_graph(const syntax::Call& call, Callable callee);
    Value bind(const syntax::Parameter& parameter, const Node& argument, Frame& callee, Expr& bytes);
    Value array_argument(const Node& argument, const syntax::Parameter& parameter, const TypeRef& type);
    void call_extern(const syntax::Call& call, Frame& callee, const std::vector<Value>& arguments,
                     std::vector<Expr> bytes);

    // lists.cpp
    /// Where each of the compiled graph's parameters starts among those that its lists become, and where the last ends.
    std::vector<uint32_t> place_parameters(const std::vector<syntax::Parameter>& parameters);
    size_t list_length(const syntax::Parameter& list);
    Extents member_extents(const syntax::Parameter& list, size_t position, const Type& element);
    void declare_list(const syntax::Parameter& list, const TypeRef& element, std::vector<Expr> pointers,
                      std::vector<Shape> shapes);
    void declare_list_parameter(const syntax::Parameter& list, uint32_t first, uint32_t end);
    Value bind_list(const syntax::Parameter& list, const Node& argument, Frame& callee, const TypeRef& element);

    // statements.cpp
    struct Arm {
        ir::Body region;
        Flow flow;
        Cells cells;
    };
    using Action = std::function<Flow()>;
    Flow falls_through() const { return {builder_.always}; }
    void count_step();
    /// Counts as steps, if there are many.
    Cells copy_cells();
    void report(const Rejection& rejection);
    Flow execute(const Node& statement);
    Flow dispatch(const Node& statement);
    Flow sequence(Nodes statements);
    /// A block, or a statement in a scope of its own.
    Flow scoped(const Node& statement);
    Flow jump(const syntax::Jump& statement);
    Flow labelled(const syntax::Labelled& statement);
    std::vector<uint32_t> marks_to_follow(Nodes after);
    Arm run_arm(Expr condition, SourceRange where, const Action& action);
    /// Runs one of two actions. With `chooses_value`, leaves `condition` in a form that keeps its value afterwards.
    Flow branch(Expr& condition, bool chooses_value, SourceRange where, const Action& if_true, const Action& if_false);
    /// Adds an action to the paths of `flow` that fall through.
    void then(Flow& flow, const Action& action);
    Flow::Jump either(Expr condition, Flow::Jump if_true, Flow::Jump if_false);
    void shorten(Flow& flow);
    /// Joins one of a flow's jumps to the paths that fall through.
    void land(Flow& flow, Flow::Jump& jump);

    // loops.cpp
    struct Loop;
    /// What an attempt at a loop or a call may change.
    struct Snapshot {
        Builder::Checkpoint checkpoint;
        Cells cells;
        decltype(Frame::latest_runs) latest_runs;
        size_t errors, failures;
    };
    Snapshot snapshot();
    void restore(const Snapshot& earlier);
    Flow loop(const Node& statement);
    Flow trip(const Loop& loop, Expr& again);
    Flow unroll(const Loop& loop);
    Flow roll(const Loop& loop, Expr enters);
    /// Whether a loop that is being unrolled is sure to go on for ever from the trip that it has reached.
    bool proves_endless(const Loop& loop);

    // declarations.cpp
    struct Extents {
        std::vector<Expr> extents;
        Expr bytes;
        Shape shape() const;
    };
    void declare(const Node& statement);
    void declare_buffer(const syntax::VariableStatement& statement, const syntax::Declarator& declarator,
                        const TypeRef& type);
    void declare_variable(const syntax::VariableStatement& statement, const syntax::Declarator& declarator,
                          TypeRef type);
    void declare_array(const Node& name, const TypeRef& element, Expr pointer, Shape shape);
    Extents extents(Nodes clauses, const Type& element);
    ir::BufferId add_buffer(const Node& name, ir::BufferKind kind, const Type& element, const Extents& size,
                            bool is_host);
    TypeRef resolve_type(const Node& type, std::string_view stars = {});
    /// A type or a kernel's name, with the values of the variables that its template arguments use.
    std::string substitute(const Node& node);
    Value initialise(const Node& initialiser, const TypeRef& type, Conversion how);
    Value construct(const TypeRef& type, Nodes arguments, SourceRange where, bool has_braces = false);
    Value aggregate(const TypeRef& type, Nodes items);
    void fill_aggregate(const TypeRef& type, Nodes& items, bool has_effects, Expr* leaves);
    /// Empty if host code must make it.
    std::optional<Value> constant_default(const TypeRef& type);
    Value default_value(const TypeRef& type);

    // expressions.cpp
    Value evaluate(const Node& node) { return variables().read(place(node), range(node)); }
    Expr condition(const Node& node) { return truth(builder_, evaluate(node), range(node)); }
    Expr index(const Node& node, std::string_view what) {
        return to_index(builder_, evaluate(node), range(node), what);
    }
    /// With `for_address`, the place may be just past the end of its array.
    Place place(const Node& node, bool for_address = false);
    /// Evaluates a statement's expression.
    void discard(const Node& node);
    /// Runs an action only for the types that it finds.
    void unevaluated(const std::function<void()>& action);
    Place subscript(const syntax::Subscript& node, bool for_address);
    Place dereference(Value pointer, Expr index, SourceRange where);
    Value prefix(const Node& node);
    Value binary(const syntax::Binary& node);
    Value conditional(const Node& node);
    Value measure(const Node& node);
    Value assign(const Node& node, bool is_used);
    void store(const Place& target, const Value& value, const Node& where);

    // names.cpp
    Place name(const Node& node);
    const Global& global(const Node& name);
    [[noreturn]] void reject_unknown(const Node& node, std::string_view name, std::string_view what);
    bool is_macro_use(const Node& node);
    const LooseExpression& expansion_of(const Node& use);
    /// Runs an action on what a macro expands to. Returns a value instead if only Clang can evaluate it.
    std::optional<Value> expand(const Node& use, const std::function<void(const Node&)>& action);
    Value fold(const std::string& expression, SourceRange where);
    /// With `may_unroll`, a loop is unrolled if that makes the arguments constants.
    Value fold_call(const std::string& callee, Nodes arguments, SourceRange where, bool has_braces, bool may_unroll);
    /// A call of a function or a constructor of the CUDA code: a constant expression if it is one, else host code.
    Value call_function(const std::string& callee, Nodes arguments, SourceRange where, bool has_braces = false);
    bool mentions_architecture() override;
    /// The name by which a callee may be one of the graph's built-in functions.
    std::string_view built_in_name(std::string_view callee);
    Value call(const syntax::Call& node);
    /// Returns false if the call is an ordinary expression.
    bool call_statement(const syntax::Call& node);
    void check_argument_count(const syntax::Call& call, size_t least, size_t most);
    void require(const syntax::Call& call);
    void swap(const syntax::Call& call);

    // launches.cpp
    void launch(const Node& whole);
    std::array<Expr, 3> dimensions(const Node& node, std::string_view what);
    /// Empty if the grid is.
    std::optional<ir::Launch> configure(const Configuration& configuration);
    std::array<Expr, 3> checked_grid(std::array<Expr, 3> grid, SourceRange where);
    void check_block(const ir::Launch& launch, const kernels::Kernel& kernel, const Configuration& configuration);
    void emit_launch(ir::Launch launch, const kernels::Kernel& kernel, const Configuration& configuration,
                     std::vector<Value> arguments, const std::vector<SourceRange>& ranges, std::string name);
    void write_launch(const kernels::Kernel& kernel, const Configuration& configuration, std::vector<Value> arguments,
                      const std::string& name) override;
    const kernels::Kernel& resolve(const Node& callee, const std::vector<Node>& written,
                                   const std::vector<Value>& values);
    std::vector<ir::Argument> pack(std::vector<Value> values, const std::vector<SourceRange>& ranges);

    // transfers.cpp
    void copy(const syntax::Call& call);
    void fill(const syntax::Call& call);
    void write_copy(const Value& to, const Value& from, Expr count) override;
    void write_fill(const Value& to, const Value& value, Expr count) override;
    void check_count(Expr count, const Type& element, SourceRange where);
    void check_copy(const Value& to, const Value& from, Expr count, const std::array<SourceRange, 3>& ranges);
    Value transfer_pointer(const Node& argument);
    Expr transfer_count(const syntax::Call& call, std::initializer_list<const Value*> arrays);
    /// A temporary for a kernel to write in place of constant memory, which only a copy can write.
    Value stage(const Value& to, SourceRange where);
    bool suits_kernel(const Value& pointer);
    void emit_copy(const Value& to, const Value& from, Expr count, SourceRange where);
    void emit_fill(const Value& to, const Value& value, Expr count, SourceRange where);

    // textures.cpp
    /// Empty unless the call is of `make_texture` or its kin.
    std::optional<Value> texture(const syntax::Call& call);

    // pointwise.cpp
    struct Pointwise;
    void forall(const syntax::Forall& statement);
    Value reduce(const Node& node);
    Pointwise pointwise(const Node& indices, const Node& code);
    void capture(const Variable& variable, Pointwise& kernel, SourceRange use);
    const kernels::Kernel& generate(const Pointwise& kernel, bool is_reduction);
    void add_generated_prelude();
    /// Launches `cgc_copy` or `cgc_fill`.
    void launch_transfer(const std::string& name, std::vector<Value> arguments, Expr count, SourceRange where);
    ir::Launch pointwise_launch(const kernels::Kernel& kernel, std::vector<Value> arguments, Expr count,
                                SourceRange where);

    // host_calls.cpp
    struct HostCall;
    /// Whether an expression is, or changes, a part of a host object or of a mutable global; or calls a member.
    bool is_host_expression(const Node& node, bool is_dereferenced = false, bool needs_place = false);
    /// C++ for a node. What only a graph can evaluate is evaluated now, and passed.
    std::string host_text(const Node& node, HostCall& call);
    std::string host_text(Nodes arguments, HostCall& call, bool has_braces = false);
    /// For a row or an element of an array with rows, as arithmetic on the pointer that host code sees.
    std::string row_text(const Variable& array, const std::vector<const Node*>& indices, HostCall& call);
    void bind_for_host(const Variable& variable, HostCall& call);
    const kernels::HostEntry& compile_for_host(HostCall& call, const std::string& code, SourceRange where);
    /// Returns the address of the result, which the caller releases.
    Expr run_on_host(HostCall& call, const kernels::HostEntry& entry, const void* site);
    /// Whether the outermost expression, or launch, that a node is has turned out to need running as host code.
    bool runs_on_host(const Node& node) const {
        return &node == full_expression_ && plans_.host.full_expressions.contains(node.text.data());
    }
    /// Call after host code that is only part of the full expression, with what it gives. If it matters that its
    /// temporary objects have ended already, all of that becomes host code.
    void check_temporaries(std::span<const Expr> result, SourceRange where);
    void host_statement(const Node& node, const std::string& preamble = "");
    Value host_value(const Node& node);
    Value host_measure(const Node& node);
    Value host_call(const std::string& callee, Nodes arguments, SourceRange where, bool has_braces = false);
    Value take_result(HostCall& call, const std::string& expression, const void* site, SourceRange where);
    /// False, having done nothing, if the declaration suits an ordinary variable.
    bool declare_on_host(const syntax::VariableStatement& statement, const syntax::Declarator& declarator);
    bool has_host_objects(size_t first_cell) const;
    void destroy_host_objects(size_t first_cell);

    // host_state.cpp
    /// Lends the evaluator the current state of the host's memory.
    void with_host(const std::function<void(host::Evaluator&)>& action);
    const host::Memory& host_memory() const { return host_space_.states[variables().host_state().id]; }
    /// Host memory that a value points to moves to the device.
    Value for_device(Value value);
    void warn_of_host_code(SourceRange where, std::string message);
    void start_host_code();
    void finish_host_code();
    void check_writable(const Value& pointer) override;
    void write_call(const std::string& file, const std::string& name, const std::vector<Expr>& arguments) override;
    std::string describe(SourceRange range) const override { return program_.sources.describe(range); }
    int64_t device_figure(std::string_view name) const override;

    Program& program_;
    Plans& plans_;
    const format::Request& request_;
    const kernels::Target& target_;

    Builder builder_;
    ir::ExprPool& exprs_ = builder_.exprs;
    host::AddressSpace host_space_{builder_};
    std::shared_ptr<host::Evaluator> host_;  ///< Null until the graph runs host code.
    Frame* frame_ = nullptr;
    std::optional<SourceRange> expansion_;   ///< The use of the macro whose expansion is being evaluated.
    const Node* full_expression_ = nullptr;  ///< The outermost expression at hand, or the launch.
    std::vector<Diagnostic> errors_;
    size_t failures_ = 0;  ///< Counts statements that failed silently too.
    std::map<std::pair<const Node*, CallPath>, std::pair<ir::BufferId, Expr>> state_;
    uint32_t last_mark_ = 0;
    uint64_t steps_ = 0;
    bool is_proving_endless_ = false;
    int statement_depth_ = 0;
    int expression_depth_ = 0;
};

/// `true`, `nullptr` and the like.
bool is_literal_name(std::string_view name);
bool is_const(const syntax::VariableStatement& statement, const syntax::Declarator& declarator);
/// Arguments, as C++.
std::string enclosed(const std::vector<std::string>& texts, bool has_braces);
/// What one block may opt in to.
int64_t most_shared_bytes(uint32_t architecture);

/// Whether evaluating an expression may assign to something.
bool assigns(const Node& node);
/// The same, or call a function that may.
bool has_effects(const Node& node);

}  // namespace cgc::elaborate
