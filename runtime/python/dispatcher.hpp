// A call from Python, from its arguments to its results.
// cgc._function derives from this, and supplies `_program_for`, `_externs` and `_outputs`.
#pragma once

#include "runtime/python/runner_cache.hpp"

namespace cgc::python {

/// Makes graphs with a call's arguments, for the tuner. It lasts only as long as that call's `_program_for`.
struct Instantiator {
    std::function<Graph(const Program&)> instantiate;
};

class Dispatcher {
public:
    struct Options {
        std::string name;
        std::map<std::string, int64_t> fixed_sizes;
        uint32_t alignment = 16;
        bool is_instance = false;
        bool check = false;
    };

    /// A framework that runs an operator knows what it writes, and frees memory in the stream's order. It also
    /// expects that memory back at once, so the call doesn't hold the arrays.
    enum class Caller { user, framework };

    Dispatcher(const std::vector<format::DeclaredParameter>& declared, Options options);

    /// `keywords` may be null.
    nb::object call(nb::handle self, nb::handle positional, nb::handle keywords, Caller caller = Caller::user);
    void synchronize();
    void reset();
    void clear() { runners_.clear(); }

private:
    class Call;

    std::vector<Parameter> parameters_;
    Options options_;
    Integers fixed_sizes_;  ///< By parameter.
    RunnerCache runners_;
};

}  // namespace cgc::python
