// What the headers from `cgc --emit header` are built on.
#pragma once

#include <cgc/runtime.hpp>
#include <cstring>
#include <initializer_list>
#include <optional>

namespace cgc {

/// Any pointer to a type of `Size` bytes: for arrays of structs, vectors and halves. `Void` is `const void` for an
/// array that is only read.
template <class Void, size_t Size>
struct OpaquePointer {
    OpaquePointer(std::nullptr_t = nullptr) {}
    template <class T, class = std::enable_if_t<sizeof(T) == Size && std::is_convertible_v<T*, Void*>>>
    OpaquePointer(T* elements) : data(elements) {}

    operator const void*() const { return data; }

    Void* data = nullptr;
};

/// A copy of any value of `Size` bytes.
template <size_t Size>
struct OpaqueValue {
    template <class T, class = std::enable_if_t<sizeof(T) == Size && std::is_trivially_copyable_v<T>>>
    OpaqueValue(const T& value) {
        std::memcpy(bytes, &value, Size);
    }

    std::byte bytes[Size];
};

class TypedGraph : public Graph {
protected:
    struct Declared {
        std::string_view name;
        Parameter::Kind kind;
        DataType type;
    };

    using Graph::Graph;

    /// Throws unless the program has the parameters that the header was made for. Its sizes may differ.
    static Program matching(const Program& program, std::initializer_list<Declared> parameters);

    template <class T>
    void set_or_unset(std::string_view name, const std::optional<T>& value) {
        if (value) {
            set(name, *value);
        } else {
            unset(name);
        }
    }
};

}  // namespace cgc
