// Arrays in .npy, raw and image files, told apart by their extensions.
#pragma once

#include <optional>
#include <string>

#include "tools/cgc/arrays/array.hpp"
#include "tools/cgc/arrays/npy.hpp"

namespace cgc::arrays {

/// A file given for the array `name`. Every refusal names both, with what was expected and what was found.
class ArrayFile {
public:
    ArrayFile(std::string name, std::string path, format::ElementType type);

    /// The file's shape, as an array with as many dimensions as `known`. A raw file has no shape of its own, so it
    /// gives one only where a single extent is unknown.
    std::optional<Shape> shape(const std::vector<std::optional<int64_t>>& known) const;

    /// Makes a .npy file of any shape one row.
    void flatten();

    /// The contents, which must have this shape.
    Array take(const Shape& shape) &&;

private:
    [[noreturn]] void refuse(const std::string& expected, const std::string& found) const;

    std::string name_;
    std::string path_;
    format::ElementType type_;
    std::string contents_;
    std::optional<Npy> npy_;
};

/// Throws Error unless `save` can write such an array to such a file, so that a run can be refused before it starts.
void check_can_save(const std::string& name, const std::string& path, const format::ElementType& type,
                    const Shape& shape);

void save(const std::string& name, const std::string& path, const Array& array);

}  // namespace cgc::arrays
