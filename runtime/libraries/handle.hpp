// A handle of cuBLAS or cuSPARSE, for one Graph.
#pragma once

#include <cgc/error.hpp>
#include <memory>

#include "runtime/libraries/shared_library.hpp"

namespace cgc::libraries {

/// Destroying a library's handle waits for the whole context, which breaks every capture in it. So it is never
/// destroyed, and serves the context's next Graph instead.
class Handle {
public:
    /// The library's file, and the names of some of its functions.
    struct Kind {
        const char* file;
        const char* create;
        const char* set_stream;
        const char* explain_status;
    };

    /// Both act on the current context.
    explicit Handle(const Kind& kind);
    ~Handle();
    Handle(const Handle&) = delete;

    void* get() const { return handle_; }
    /// Throws Error unless the status, which `function` returned, is 0.
    void check(const char* function, int status) const;

    template <class... Arguments>
    void call(const char* function, Arguments... arguments) const {
        check(function, library_.call(function, handle_, arguments...));
    }

    /// What `create(&descriptor, arguments…)` of `library` makes, and `destroy` frees.
    template <class... Arguments>
    std::shared_ptr<void> descriptor(const SharedLibrary& library, const char* create, const char* destroy,
                                     Arguments... arguments) const {
        void* made = nullptr;
        check(create, library.call(create, &made, arguments...));
        return {made, [library, destroy](void* descriptor) { library.call(destroy, descriptor); }};
    }

    const SharedLibrary& library() const { return library_; }

private:
    Kind kind_;
    SharedLibrary library_;
    void* handle_ = nullptr;
};

}  // namespace cgc::libraries
