// Other libraries' arrays and streams, as a launch needs them.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cgc/device.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/python/dlpack.hpp"

namespace cgc::python {

namespace nb = nanobind;

/// A GPU's index, or this.
constexpr int cpu = -1;

using Integers = boost::container::small_vector<int64_t, 8>;

/// What is wrong with one argument, as the rest of a sentence that starts with its name.
class BadArgument : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// What cgc._frameworks says about the library that an array type belongs to.
struct Framework {
    nb::object python;
    const dlpack::ExchangeApi* exchange = nullptr;
    nb::object stream_function;
    nb::object on_write;  ///< Takes a list of the arrays that a call is about to write.
    bool immutable = false;
    /// PyTorch negates and conjugates lazily, which DLPack can't express.
    bool has_lazy_views = false;
    /// CuPy's attributes are quicker to read than an export, which is then needed only once for each dtype.
    bool has_quick_attributes = false;
    mutable std::vector<std::pair<nb::object, dlpack::Type>> exported_dtypes;

    /// Never freed. Throws BadArgument unless the object is an array.
    static const Framework& of(nb::handle array);
    static const Framework& numpy();

    /// Without one, the library orders its work when an array is exported.
    bool has_current_stream() const { return exchange || stream_function.is_valid(); }
    Stream current_stream(int device) const;
};

/// Keeps an array's memory alive.
struct Reference {
    nb::object array;
    nb::object capsule;
    void* data = nullptr;
    uint64_t bytes = 0;
};

struct Array : Reference {
    const Framework* framework = nullptr;
    int device = cpu;
    dlpack::Type type;
    Integers shape;
    bool read_only = false;

    /// Finds the framework and the device. Reads the rest too if that needs no stream.
    void locate(nb::handle object);
    /// Reads the rest, for use on `stream`.
    void finish_reading(Stream stream);

private:
    void read_attributes();
    void refuse_lazy_view(nb::handle test, const char* fault) const;
    void export_with(nb::handle stream);
    void describe(const dlpack::Tensor& tensor);
};

/// From a handle, or a stream object of PyTorch, CuPy or cuda-python.
Stream stream_of(nb::handle object);

/// As NumPy names it: "float32".
std::string type_name(dlpack::Type type);
std::string device_name(int device);
/// Diagnostics quote source lines, whose comments may be in any encoding.
nb::str text_of(std::string_view bytes);
/// A Python attribute's name, made once.
nb::handle interned(const char* name);

}  // namespace cgc::python
