// What a ready-made extern is given when it is called, and what one Graph's externs share.
#pragma once

#include <cgc/device.hpp>
#include <cgc/error.hpp>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <typeindex>

#include "runtime/core/libraries.hpp"

namespace cgc::libraries {

/// Counts the CUDA graphs that hold recorded work which uses something: recordings, executable graphs, their launches
/// in flight, and captures of the application's.
class Users {
public:
    /// Adds the graph that `stream` is being captured into, and all that is later made from it.
    void add(Stream stream);
    bool any() const { return token_.use_count() > 1; }

private:
    std::shared_ptr<char> token_ = std::make_shared<char>();
};

/// One Graph's handles, plans and scratch memory. Its externs never run at once, so they share them.
class Session {
public:
    explicit Session(Device device) : device_(std::move(device)) {}
    Session(const Session&) = delete;
    ~Session();

    const Device& device() const { return device_; }
    /// At least `bytes`, aligned to 256, for the work that is being recorded on `stream`.
    std::byte* workspace(size_t bytes, Stream stream);

    /// This session's one `T`, made when it is first asked for.
    template <class T>
    T& state() {
        std::shared_ptr<void>& held = states_[typeid(T)];
        if (!held) held = std::make_shared<T>();
        return *static_cast<T*>(held.get());
    }

private:
    struct Workspace {
        Memory memory;
        Users users;
    };

    Device device_;
    std::list<Workspace> workspaces_;  ///< The last is the largest. Earlier recordings may still use the others.
    std::map<std::type_index, std::shared_ptr<void>> states_;
};

/// On a GPU, a call records work on `stream`. On the CPU device it does the work.
struct Call {
    Session& session;
    Stream stream;
    core::ReadWatcher* watcher;  ///< Null unless the run is checked.

    bool on_gpu() const { return session.device().info().is_gpu; }
    std::byte* workspace(size_t bytes) const { return session.workspace(bytes, stream); }
    /// Does nothing if `to` is `from`.
    void copy(void* to, const void* from, size_t bytes) const;
    void zero(void* to, size_t bytes) const;
    /// Lets a checked run see whether anything has written these elements.
    template <class T>
    void note_read(const T* data, int64_t count) const {
        if (watcher) watcher->read_by_extern(reinterpret_cast<uintptr_t>(data), count, sizeof(T));
    }
};

[[noreturn]] void refuse(const std::string& reason);

/// One of an extern's arrays, for checking what the language leaves to the callee.
struct Array {
    /// Refuses a null pointer, unless there are no elements.
    template <class T>
    Array(const char* name, const T* data, int64_t count)
        : name(name), address(reinterpret_cast<uintptr_t>(data)), bytes(count * sizeof(T)) {
        if (!data && count != 0) refuse(std::string("'") + name + "' is null");
    }

    void require_apart(const Array& other) const;
    void require_same_or_apart(const Array& other) const;

    const char* name;
    uintptr_t address;
    size_t bytes;

private:
    bool overlaps(const Array& other) const;
};

}  // namespace cgc::libraries
