// Loads compiled graphs and runs them. Needs the CUDA driver and nothing else. Failures throw cgc::Error.
#pragma once

#include <array>
#include <cgc/device.hpp>
#include <cgc/error.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;

namespace cgc {

namespace format {
struct Image;
}

/// The type of a scalar or of an array's elements, as far as it can be checked.
struct DataType {
    /// `opaque` is a struct, or any other type known only by its size.
    enum class Kind { opaque, boolean, signed_integer, unsigned_integer, floating, bfloat };

    Kind kind = Kind::opaque;
    uint32_t size = 0;   ///< In bytes, all lanes together.
    uint32_t lanes = 1;  ///< 4 for float4.

    template <class T>
    static constexpr DataType of() {
        if constexpr (std::is_enum_v<T>) {
            return of<std::underlying_type_t<T>>();
        } else if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
            return {Kind::boolean, sizeof(T)};
        } else if constexpr (std::is_integral_v<T>) {
            return {std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer, sizeof(T)};
        } else {
            return {std::is_floating_point_v<T> ? Kind::floating : Kind::opaque, sizeof(T)};
        }
    }
};

struct Parameter {
    enum class Kind { fixed_size, bounded_size, scalar, in, out, inout };

    std::string name;
    Kind kind = Kind::scalar;
    std::string type_name;  ///< As CUDA C++ spells it.
    DataType type;
    bool host = false;           ///< An array in pinned host memory.
    std::vector<int64_t> shape;  ///< An array's extents, with every bounded size at its bound.
    int64_t size = 0;            ///< A fixed size's value, or a bounded size's bound.
    bool has_default = false;

    bool is_array() const { return kind >= Kind::in; }
};

/// A compiled graph. It is immutable; copies are cheap and are shared freely between threads.
class Program {
public:
    static Program load(const std::string& path);
    /// From the contents of a .cgb file, which are copied. Errors name `origin`.
    static Program from_bytes(const void* bytes, size_t size, const std::string& origin = "the compiled graph");
    explicit Program(format::Image image);

    const std::string& name() const;
    const std::vector<Parameter>& parameters() const;
    const Parameter& parameter(std::string_view name) const;
    /// The contents of a .cgb file.
    std::string bytes() const;
    const format::Image& image() const;

private:
    struct Data;
    std::shared_ptr<const Data> data_;
};

struct NodeInfo {
    enum class Kind { kernel, memcpy, memset, host, extern_graph, if_else, while_loop };

    uint32_t index = 0;  ///< A conditional node is followed by the nodes of its bodies.
    int parent = -1;     ///< The conditional node that holds this one.
    Kind kind = Kind::kernel;
    std::string name;
    std::vector<uint32_t> lines;
    CUgraphNode_st* handle = nullptr;  ///< Null on the CPU device.

    // Of a kernel.
    std::array<int64_t, 3> grid{};
    std::array<uint32_t, 3> block{};
    uint32_t static_shared_bytes = 0;
    uint32_t dynamic_shared_bytes = 0;
    uint32_t registers = 0;
    uint32_t local_bytes = 0;
};

/// Is given a node's index, and must call `run` once, which runs the node and waits for it.
using StepHook = std::function<void(uint32_t node, const std::function<void()>& run)>;

/// One instance of a program, with its own temporaries, state and `__device__` variables. Use it from one thread at
/// a time. `bind`, `set` and `provide` affect later launches only. The destructor waits for the graph's work.
class Graph {
public:
    explicit Graph(const Program& program);
    Graph(const Program& program, const Device& device);
    Graph(Graph&&) noexcept;
    Graph& operator=(Graph&&) noexcept;
    ~Graph();

    /// `count` is the number of elements that the array's shape gives; with a bounded size it may be more.
    template <class T>
    void bind(std::string_view name, T* data, size_t count) {
        bind(name, data, count, DataType::of<T>(), std::is_const_v<T>);
    }
    void bind(std::string_view name, const void* data, size_t count, DataType type, bool read_only = false);
    /// Checks everything but the type of the elements.
    void bind_bytes(std::string_view name, const void* data, size_t bytes);
    /// Takes the array to be as large as its shape at the bounded sizes' present values.
    void bind_pointer(std::string_view name, const void* data);
    void bind(std::string_view name, const Memory& memory) { bind_bytes(name, memory.data(), memory.bytes()); }

    /// Sets a scalar or a bounded size. A number is converted, unless it is out of range or would lose a fraction.
    template <class T>
    void set(std::string_view name, const T& value) {
        static_assert(std::is_trivially_copyable_v<T> && !std::is_array_v<T>, "a scalar must be trivially copyable");
        set(name, &value, DataType::of<T>());
    }
    void set(std::string_view name, const void* value, DataType type);
    /// The value as the parameter's own type holds it.
    void set_bytes(std::string_view name, const void* value, size_t bytes);
    /// Goes back to the default, or to having no value.
    void unset(std::string_view name);

    /// Supplies an extern: `int function(void* stream, void* user, parameters…)`, which returns 0 for success.
    template <class... Parameters>
    void provide(std::string_view name, int (*function)(Parameters...), void* user = nullptr) {
        static_assert(sizeof...(Parameters) >= 2, "an extern starts with (void* stream, void* user)");
        const DataType types[] = {DataType::of<Parameters>()...};
        check_extern(name, types + 2, sizeof...(Parameters) - 2);
        provide_unchecked(name, reinterpret_cast<void (*)()>(function), user);
    }
    void provide_unchecked(std::string_view name, void (*function)(), void* user = nullptr);

    /// Asynchronous. On a stream that is being captured, adds the graph's nodes to the capture.
    void launch(Stream stream = nullptr);
    /// Waits for the stream, and then runs the nodes one at a time with no CUDA graph, for profilers and debuggers.
    /// Returns when they have finished. On the CPU device it is `launch`, and the hook isn't called.
    void launch_stepwise(Stream stream = nullptr, const StepHook& hook = {});
    /// Waits for this graph's launches, and throws if one failed. Replays of a capture aren't among them.
    void synchronize();
    /// Waits for this graph's launches, and zeroes the state.
    void reset();

    /// An array's extents at the bounded sizes' present values.
    std::vector<int64_t> shape(std::string_view name) const;
    /// Where an array is bound, or null.
    const void* address(std::string_view name) const;
    /// These three build the CUDA graph if no launch has, so every argument must have been given. The handles are
    /// null on the CPU device, and last until an argument changes.
    std::vector<NodeInfo> nodes();
    CUgraph_st* raw();
    CUgraphExec_st* raw_executable();

    const Program& program() const;
    const Device& device() const;

private:
    void check_extern(std::string_view name, const DataType* types, size_t count) const;

    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cgc
