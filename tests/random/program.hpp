// A random program, as plain values that can be printed as a .cg file, evaluated without cgc, and shrunk.
//
// What a program means is kept apart from how it is spelt. The evaluator never looks at a spelling, so a new way to
// write something needs only the printer. Every right run gives the same bits, given --fmad=false.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/random/types.hpp"

namespace cgc::test::random {

enum class Role {
    in,
    out,
    inout,
    temporary,
    state,
    device_variable,
    static_local,  ///< Of the one kernel that uses it.
    swapped,       ///< A temporary that is reached only through a pointer variable.
    scalar_parameter,
    variable,
    counter,
};

constexpr int table_length = 16;

/// How host code keeps a temporary or a variable. A `plain` variable, or one `in_vector`, is in the host's memory.
enum class Holder { plain, stream_ordered, managed, owned, unique, in_vector };

/// Arrays, and also scalars, which have one element.
struct Buffer {
    std::string name;
    Role role = Role::temporary;
    Type type = Type::u32;
    int rows = 1;     ///< Of n = h × w elements each. 0 for a table or a scalar, and 1 if there is a rank or padding.
    int rank = 1;     ///< The shape is [rows * h * w], [h][w] or [h][bands][w / bands], before padding.
    int padding = 0;  ///< Added to the last extent.
    int band_padding = 0;  ///< Added to the middle one of three.
    bool is_scalar = false;
    uint32_t initial = 0;  ///< A variable's value, or what an argument's data is made from.
    Holder holder = Holder::plain;
};

/// A pointer into a buffer.
struct View {
    int buffer = 0;
    int row = 0;
    int shift = 0;
    int selector = -1;     ///< A scalar whose value picks the row, or the buffer if there is an alternative.
    int alternative = -1;  ///< Of the same type and shape. Odd values pick it.
    bool as_bytes = false;

    bool operator==(const View&) const = default;
    bool picks_row() const { return selector >= 0 && alternative < 0; }
    bool may_be_in(int id) const { return id >= 0 && (buffer == id || alternative == id); }
    bool may_share_buffer(const View& other) const { return may_be_in(other.buffer) || may_be_in(other.alternative); }
};

/// The element that index i uses. The first four are permutations, and so can be stored to.
enum class Index {
    own,
    reversed,
    rotated,
    transposed,
    previous,
    next,
    half,
    partner,
    above,
    below,
    left,
    right,
    block_mirror,
    first,
    computed,
    ahead,          ///< By the trip of a fold, perhaps into padding.
    ahead_clamped,  ///< The same, but no further than the last index.
    owner,          ///< The same for all indices of one thread, and for no others: see `Kernel::owner_of`.
};

struct Expr {
    enum class Op {
        constant,  ///< `value`, in thousandths if it is floating-point.
        element,   ///< Element `value` of buffer `id`, read by the graph.
        index,
        builtin,        ///< threadIdx.x, blockIdx.x, blockDim.x or gridDim.x, by `value`.
        argument,       ///< The kernel's scalar argument `id`.
        peer,           ///< What another thread staged.
        fetched,        ///< What this index's last atomic that `fetches` found, or 0.
        load,           ///< From the kernel's operand `id`. A computed index is the child.
        same_address,   ///< Of the operands `id` and `value`, as is `lower_address`.
        lower_address,  ///< Within one buffer.
        fold,           ///< Starts as the first child, and becomes the second `value` times.
        trip,           ///< Of the fold, from 0.
        carried,        ///< The fold's value so far.
        add,
        subtract,
        multiply,
        bit_xor,
        divide,
        min,
        max,
        less,
        equal,
        shift_right,  ///< By `value`, as is `remainder`.
        remainder,
        absolute,
        square_root,
        multiply_add,
        select,
    };
    Op op = Op::constant;
    uint32_t value = 0;
    int id = 0;
    Index index = Index::own;
    int field = 0;
    Type type = Type::u32;  ///< What it computes in. Children are converted, so any expression can replace any other.
    int spelling = 0;       ///< Any number; 0 is the plainest.
    std::vector<Expr> children;

    Type result_type() const { return op == Op::less || op == Op::equal ? Type::u32 : type; }
};

/// How the graph comes by a pointer.
enum class Route { direct, variable, integer, through_memory };
/// How a kernel is given it.
enum class Passing { plain, constant, restricted, is_volatile, in_struct, nested, untyped, integer, in_memory };
/// How the kernel gets from the pointer to an element. The last two only read.
enum class Access { subscript, helper, advanced, bytes, reference, walk, accessor, lambda, overloaded, copied, ldg };

struct Operand {
    View view;
    Route route = Route::direct;
    Passing passing = Passing::plain;
    Access access = Access::subscript;
    int spelling = 0;  ///< Picks among the forms of those.
};

struct Store {
    /// From `atomic_add` to `atomic_decrement`, those of one kind commute; the last two given equal values.
    enum class Kind {
        assign,
        add,
        atomic_add,
        atomic_subtract,
        atomic_min,
        atomic_max,
        atomic_and,
        atomic_or,
        atomic_xor,
        atomic_multiply,  ///< By the value with its lowest bit set, in a loop round a compare-and-swap.
        atomic_increment,
        atomic_decrement,
        atomic_exchange,
        atomic_compare_and_swap,  ///< Succeeds if the value is even.
    };
    static constexpr int all_fields = -1;  ///< As the target's field: each gets the value plus its own number.

    Kind kind = Kind::assign;
    Expr target;  ///< A load.
    Expr value;
    std::optional<Expr> condition;
    bool fetches = false;
    int spelling = 0;

    bool is_atomic() const { return kind >= Kind::atomic_add; }
};

/// Ways to visit each index once. Up to `grid_stride`, index i has thread i % block. From `row_loop` on they need all
/// of n, and from `tile` on they have coordinates.
enum class Idiom {
    guard,
    early_return,
    wide_index,
    helper_index,
    grid_stride,
    two_adjacent,
    two_apart,
    reversed_blocks,
    forall,
    row_loop,
    row_walk,
    tile,
    tile_return,
    tile_turned,
    tile_stride,
    column_loop,
    row_block,
    forall_2d,
    box,
    forall_3d,
};

/// How threads hand a value to the thread `distance` away by exclusive or.
enum class Exchange { none, shared, dynamic_shared, shared_after_return, shuffle };

/// What stands round a kernel's stores.
enum class Wrapping { none, lambda_by_reference, lambda_by_value, generic_lambda };

struct Argument {
    Type type = Type::u32;
    std::vector<Expr> values;  ///< One for each of the kernel's launches.
};

struct Kernel {
    Idiom idiom = Idiom::guard;
    int block = 256;
    int grid = 0;  ///< The blocks of a grid-stride loop; otherwise blocks to spare.
    int trim = 0;  ///< The kernel covers n - trim elements.
    int distance = 1;
    int launches = 1;
    std::vector<Operand> operands;
    std::vector<Argument> arguments;
    Exchange exchange = Exchange::none;
    Expr staged;
    std::vector<Store> stores;

    int namespaces = 0;  ///< How many stand round it.
    bool is_template = false;
    Wrapping wrapping = Wrapping::none;
    int late_axes = 0;  ///< A bit for each axis along which the grid is written as a device value.

    bool is_forall() const { return idiom == Idiom::forall || idiom == Idiom::forall_2d || idiom == Idiom::forall_3d; }
    const View& view_of(const Expr& load) const { return operands[load.id].view; }

    /// Indices with one owner are visited by one thread, from low to high.
    int owner_of(int i, int w) const {
        switch (idiom) {
            case Idiom::grid_stride: return i % (grid * block);
            case Idiom::two_adjacent: return i / 2;
            case Idiom::row_loop:
            case Idiom::row_walk: return i / w;
            case Idiom::column_loop: return i % w;
            default: return i;
        }
    }
};

struct Statement {
    enum class Kind {
        launch,
        sort_step,  ///< Orders the pairs of operand 0 that are `distance` apart.
        reduce,     ///< `value` over the kernel's indices, with `reduction`, into `target`.
        assign,     ///< `value` to element `target.shift`.
        fill,       ///< Like `copy`, it covers the padding of an array that has a rank.
        copy,       ///< From operand 0.
        swap,       ///< `target` and the buffer after it.
        if_else,
        for_loop,  ///< `target` counts up to `value`.
        do_loop,
        break_if,
        continue_if,
        return_if,
        call,  ///< `body` is a graph of its own, which is passed all that it uses.
    };
    Kind kind = Kind::launch;
    Kernel kernel;
    View target;
    Expr value;
    Expr::Op reduction = Expr::Op::add;
    std::vector<Statement> body;
    std::vector<Statement> otherwise;
    int spelling = 0;  ///< In host code.
};

struct Launch {
    int h = 1;  ///< Used if it is bounded.
    uint32_t salt = 0;
    int repeats = 1;
};

/// How a program is written as host code.
struct HostStyle {
    /// Where its variables are.
    enum class Frame { function, object, globals };
    Frame frame = Frame::function;
    int entry = 0;   ///< Picks how the graph comes by an object.
    int checks = 0;  ///< Picks the macro that checks a status.
    bool has_stream = false;
};

struct Program {
    int h = 1;
    int w = 1;
    int bands = 1;  ///< Divides w.
    bool bounded = false;
    std::string gpu;  ///< One of `tiny_gpus`, or "" for a real one.
    std::vector<Buffer> buffers;
    std::vector<Statement> statements;
    std::vector<Launch> launches;
    std::optional<HostStyle> host;

    int length(const Buffer& buffer, int at_h) const {
        if (buffer.rows == 0) return buffer.is_scalar ? 1 : table_length;
        return buffer.rank == 1 ? buffer.rows * at_h * w + buffer.padding : position(buffer, at_h * w);
    }
    /// Where an index's element is, given the padding before it.
    int position(const Buffer& buffer, int i) const {
        if (buffer.rank == 1) return i;
        if (buffer.rank == 2) return i + i / w * buffer.padding;
        const int columns = w / bands;
        return (i / columns + i / w * buffer.band_padding) * (columns + buffer.padding) + i % columns;
    }
    Type element_type(const View& view) const { return view.as_bytes ? Type::u8 : buffers[view.buffer].type; }
};

inline uint32_t scalar_value(const Buffer& scalar, const Launch& launch) { return scalar.initial * launch.salt >> 7; }

Program generate(uint64_t seed, bool favours_control_flow = false);

/// The text of a .cg file, without directives.
std::string print(const Program& program);

/// With the directives that repeat the run as a file test, and the first values that each output should have.
std::string as_file_test(const Program& program);

/// What one of the caller's arrays starts as.
std::vector<uint8_t> first_bytes(const Program& program, const Buffer& array);

struct Contents {
    std::vector<uint8_t> bytes;
    std::vector<uint8_t> is_known;  ///< Not what is uninitialised, nor the padding of a struct that was assigned.
};

struct Uninitialised : Invalid {
    explicit Uninitialised(int id) : Invalid("a read is uninitialised"), buffer(id) {}
    int buffer;
};

/// The caller's arrays, by name and at the bound, after one entry of `Program::launches`.
using Results = std::map<std::string, Contents>;
/// Throws Invalid.
std::vector<Results> evaluate(const Program& program);

/// A valid program, as small as it finds, that `still_fails`. Stops early when `has_time` is false.
Program shrink(Program program, const std::function<bool(const Program&)>& still_fails,
               const std::function<bool()>& has_time);

}  // namespace cgc::test::random
