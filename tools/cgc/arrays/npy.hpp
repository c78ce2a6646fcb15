// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string>
#include <string_view>

#include "tools/cgc/arrays/array.hpp"

namespace cgc::arrays {

/// An element type as NumPy sees it.
struct Dtype {
    char kind = 'f';  ///< b, i, u, f or c, or V for records and opaque bytes.
    int64_t size = 4;

    /// Of the type's lanes. Structs and bfloat16, which NumPy lacks, are opaque bytes.
    static Dtype of(const format::ElementType& type);
    /// "float32".
    std::string name() const;
    bool operator==(const Dtype&) const = default;
};

struct Npy {
    Dtype dtype;
    Shape shape;
    std::vector<std::byte> bytes;  ///< Little-endian and row-major, whatever the file was.
};

/// Throws Error, naming `origin`, unless `file` is a whole .npy file.
Npy decode_npy(std::string_view file, const std::string& origin);

/// A vector type's lanes become one more dimension.
std::string encode_npy(const Array& array);

}  // namespace cgc::arrays
