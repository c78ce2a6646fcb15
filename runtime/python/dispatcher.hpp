// A call from Python: its arguments matched and checked, the runner for its device and sizes found, and launched.
// cgc._function derives from this, and supplies `_program_for`, `_externs` and `_outputs`.
#pragma once

#include <map>
#include <optional>

#include "runtime/python/parameter.hpp"
#include "runtime/python/runner.hpp"

namespace cgc::python {

/// Becomes cgc.ArgumentError.
class ArgumentError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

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
        bool is_instance = false;  ///< It has one runner, made by the first call.
        bool check = false;
    };

    Dispatcher(const std::vector<format::DeclaredParameter>& declared, Options options);

    /// `keywords` may be null.
    nb::object call(nb::handle self, nb::handle positional, nb::handle keywords);
    void synchronize();
    void reset();
    /// Frees the runners, each once its work is done.
    void clear();

private:
    class Call;

    std::vector<std::shared_ptr<Runner>> runners() const;
    void evict_for(const Runner& added);

    std::vector<Parameter> parameters_;
    Options options_;
    Integers fixed_sizes_;  ///< By parameter; negative where there is none.
    std::map<Integers, std::shared_ptr<Runner>> runners_;
    /// A capture has runners of its own, which belong to its CUDA graph, since that may be replayed at any time.
    std::map<Integers, std::weak_ptr<Runner>> captured_;
    const Framework* instance_framework_ = nullptr;
    uint64_t calls_ = 0;
};

}  // namespace cgc::python
