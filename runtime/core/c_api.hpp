// What the C API's objects hold, and how its calls turn exceptions into statuses.
#pragma once

#include <cgc/cgc.h>

#include <cgc/runtime.hpp>

struct cgc_program {
    cgc::Program value;
};

struct cgc_device {
    cgc::Device value;
};

namespace cgc::core {

/// Inline, so that the loader gives the JIT's library and the application the same one.
inline thread_local std::string last_error;

template <class T>
T* given(T* pointer) {
    if (!pointer) throw Error(Error::Kind::usage, "an argument of a cgc function is NULL");
    return pointer;
}

template <class Action>
cgc_status guarded(const Action& action) {
    try {
        action();
        return CGC_SUCCESS;
    } catch (const Error& error) {
        last_error = error.what();
        return static_cast<cgc_status>(error.kind());
    } catch (const std::exception& error) {
        last_error = error.what();
        return CGC_ERROR_MACHINE;
    }
}

/// Leaves null in `*object` if `make` fails.
template <class Object, class Make>
cgc_status create(Object** object, const Make& make) {
    return guarded([&] {
        *given(object) = nullptr;
        *object = new Object{make()};
    });
}

}  // namespace cgc::core
