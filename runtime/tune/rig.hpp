// Runs plans on the caller's arrays, from the same contents each time, and holds them to the first plan's results.
#pragma once

#include <cgc/runtime.hpp>

#include "runtime/format/image.hpp"
#include "runtime/tune/search.hpp"

namespace cgc::tune {

class Rig {
public:
    using Instantiate = std::function<Graph(const Program&)>;

    Rig(Instantiate instantiate, double tolerance) : instantiate_(std::move(instantiate)), tolerance_(tolerance) {}
    Rig(const Rig&) = delete;
    /// Gives the arrays their first contents again.
    ~Rig();

    /// As a Loader. The first program must be the unoptimised one. The rig must outlive the stopwatch.
    Stopwatch load(const Program& program, bool is_default);

    /// Once a program has been loaded.
    const Device& device() const { return *device_; }
    /// Where the comparison is looser than was asked for, and why.
    const std::vector<std::string>& notes() const { return notes_; }

private:
    using Bytes = std::vector<std::byte>;

    /// An array that the graph writes.
    struct Output {
        enum class Comparison { in_place, unordered, none };

        format::Parameter parameter;
        const void* address = nullptr;
        Bytes first;
        std::optional<Memory> first_on_device;  ///< Of an `inout` array, which each timed launch needs.
        Bytes expected;
        Comparison comparison = Comparison::in_place;
        double tolerance = 0;
    };

    void take_reference(Graph& graph);
    void allow_for(Output& output, const Bytes& again);
    void check(Output& output, bool is_default);
    void restore(bool only_inout);
    void run(Graph& graph);
    Bytes download(const Output& output) const;

    Instantiate instantiate_;
    double tolerance_;
    std::optional<Device> device_;
    std::vector<Output> outputs_;
    bool remembers_ = false;  ///< One launch can affect the next.
    std::vector<std::string> notes_;
};

}  // namespace cgc::tune
