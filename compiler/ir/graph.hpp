// The program as the elaborator leaves it: lists of nodes that mean what running them in order would mean.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/expr.hpp"
#include "compiler/kernels/unit.hpp"
#include "runtime/format/image.hpp"

namespace cgc::ir {

using KernelId = uint32_t;
/// Names a list of nodes: 0 is the graph's own.
using RegionId = uint32_t;

enum class BufferKind {
    argument,   ///< Parameter `index`.
    temporary,  ///< An array, or a variable whose address is taken.
    slot,       ///< Holds one device value for the compiler. No kernel of the user's can reach it.
    state,
    host_temporary,
    variable,  ///< `symbol` in unit `index`.
};

struct Buffer {
    std::string name;
    BufferKind kind = BufferKind::temporary;
    uint32_t index = 0;
    std::string symbol;
    uint64_t bytes = 0;  ///< The most it can hold, over all values of the bounded sizes.
    uint32_t element_size = 1;
    uint32_t alignment = 1;  ///< Of its element type.
    bool read_only = false;
    bool is_constant_memory = false;
    RegionId region = 0;  ///< Where it is declared: a temporary doesn't outlive one run of that list.
    SourceRange declaration;
};

/// The statement that some work comes from.
struct Origin {
    SourceRange range;
    std::string name;  ///< The kernel's, or "forall", "reduce", "copy", "fill"…
    std::string label;
    /// Numbers each run of a labelled statement, from 1, outermost first.
    std::vector<uint32_t> marks;
    /// The marked runs that this must follow.
    std::vector<uint32_t> after;
};

/// One parameter's bytes, as the scalars in them.
struct Argument {
    struct Field {
        uint32_t offset = 0;
        Expr value;
    };
    std::vector<Field> fields;
    SourceRange range;
};

/// Makes a launch a `reduce`. The kernel's last parameter has no Argument: it points to one `type`, where thread
/// i < `count` of a one-dimensional grid stores its term. Other threads do nothing. The compiler replaces the grid.
struct Reduction {
    Op op = Op::add;  ///< add, multiply, min or max
    ScalarType type = ScalarType::f32;
    Expr count;  ///< i64, at least 0; may be a device value.
    BufferId result = 0;
};

/// Arguments may load from slots and nothing else, so no kernel can change its own arguments.
struct Launch {
    KernelId kernel = 0;
    std::array<Expr, 3> grid;  ///< i64, known by launch.
    std::array<uint32_t, 3> block{1, 1, 1};
    uint32_t shared_bytes = 0;
    std::vector<Argument> arguments;
    std::optional<Reduction> reduction;
};

/// One thread evaluates every pointer and value, and only then stores them all.
struct Assign {
    struct Store {
        Expr pointer;
        Expr value;
    };
    struct Decision {
        uint32_t condition = 0;
        Expr value;
    };
    std::vector<Store> stores;
    std::vector<Decision> decisions;
};

/// A memcpy node. Everything is known by launch.
struct Copy {
    Expr destination;
    Expr source;
    Expr bytes;
};

/// A memset node: `value` is a u8, u16 or u32 known by launch.
struct Fill {
    Expr destination;
    Expr value;
    uint64_t count = 0;
};

struct ExternCall {
    uint32_t index = 0;
    std::vector<Argument> arguments;
    /// For each argument that is an array, the i64 bytes that the declaration gives it.
    std::vector<Expr> bytes;
};

struct Node;

struct Region {
    RegionId id = 0;
    std::vector<Node> nodes;
};

/// An if, with two bodies, or a while, with one. An earlier Assign in the same list decides `condition`; so does
/// one on every path through a loop's body.
struct Conditional {
    uint32_t condition = 0;
    bool is_loop = false;
    std::vector<Region> bodies;
    /// For a loop whose trips the elaborator counted and chose not to unroll.
    std::optional<uint64_t> trip_count;
};

struct Node {
    std::variant<Launch, Assign, Copy, Fill, ExternCall, Conditional> work;
    Origin origin;
};

struct KernelRef {
    uint32_t unit = 0;
    const kernels::Kernel* kernel = nullptr;
};

struct Requirement {
    Expr condition;  ///< Known at launch.
    SourceRange range;
    std::string message;
};

struct Parameter {
    format::Parameter declaration;  ///< Without its extents.
    std::vector<Expr> extents;
};

struct Graph {
    std::string name;
    ExprPool exprs;
    std::vector<Parameter> parameters;
    std::vector<format::Extern> externs;
    std::vector<Buffer> buffers;
    std::vector<std::shared_ptr<kernels::Unit>> units;
    std::vector<KernelRef> kernels;
    std::vector<Requirement> requirements;
    uint32_t condition_count = 0;
    Region body;
};

}  // namespace cgc::ir
