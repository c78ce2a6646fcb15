// How a Graph gets the ready-made externs of cgc::libraries, which the runtime doesn't depend on.
#pragma once

#include "runtime/core/device.hpp"

namespace cgc::core {

/// Each Graph has its own, which outlives the graph's work.
class Libraries {
public:
    virtual ~Libraries() = default;

    /// Has no function if the extern isn't one of theirs.
    virtual ProvidedExtern find(const format::Extern& declared) = 0;
};

/// Is told what a ready-made extern reads on the CPU device.
class ReadWatcher {
public:
    virtual ~ReadWatcher() = default;

    virtual void read_by_extern(uint64_t address, uint64_t count, uint64_t element_size) = 0;

    /// That of the extern which this thread is calling, if its run is checked.
    static inline thread_local ReadWatcher* current = nullptr;

    struct Scope {
        explicit Scope(ReadWatcher* watcher) { current = watcher; }
        Scope(const Scope&) = delete;
        ~Scope() { current = outer; }

        ReadWatcher* const outer = current;
    };
};

}  // namespace cgc::core

/// Null unless cgc::libraries is linked. The caller owns the result.
extern "C" [[gnu::weak]] cgc::core::Libraries* cgc_open_libraries(const cgc::Device& device);
