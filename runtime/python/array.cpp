#include "runtime/python/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace cgc::python {
namespace {

const dlpack::ExchangeApi* find_exchange_api(nb::handle type) {
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
    const auto* api = static_cast<dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    while (api && api->major != dlpack::major_version) api = api->earlier;
    return api && api->describe ? api : nullptr;
}

const Framework& framework_of_type(nb::handle type) {
    // Never destroyed, since it would outlast the interpreter.
    static auto& known = *new std::map<PyObject*, Framework>;
    if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
    const dlpack::ExchangeApi* exchange = find_exchange_api(type);
    if (!exchange && !nb::hasattr(type, "__dlpack__")) {
        throw BadArgument(fmt::format("must be an array that supports DLPack, not {}", nb::type_name(type).c_str()));
    }
    Framework framework{nb::module_::import_("cgc._frameworks").attr("framework_of")(type), exchange};
    if (const nb::object refusal = framework.python.attr("refusal"); !refusal.is_none()) {
        throw BadArgument(nb::str(refusal).c_str());
    }
    const auto optional = [&](const char* name) {
        const nb::object function = framework.python.attr(name);
        return function.is_none() ? nb::object() : function;
    };
    framework.stream_function = optional("current_stream");
    framework.on_write = optional("on_write");
    framework.has_lazy_views = nb::cast<bool>(framework.python.attr("has_lazy_views"));
    framework.immutable = nb::cast<bool>(framework.python.attr("immutable"));
    framework.has_quick_attributes = nb::cast<bool>(framework.python.attr("has_quick_attributes"));
    return known.emplace(type.inc_ref().ptr(), std::move(framework)).first->second;
}

int device_index(int32_t type, int32_t index) {
    if (type == dlpack::cuda || type == dlpack::cuda_managed) return index;
    if (type == dlpack::cpu || type == dlpack::cuda_host) return cpu;
    throw BadArgument(fmt::format("is on a device that is neither the CPU nor a CUDA GPU (DLPack type {})", type));
}

[[noreturn]] void cannot_export(const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {  // Such as KeyboardInterrupt.
        PyErr_SetObject(error.type().ptr(), error.value().ptr());
        throw nb::python_error();
    }
    const std::string reason = nb::str(error.value()).c_str();
    throw BadArgument("can't be exported through DLPack: " + reason.substr(0, reason.find('\n')));
}

/// Null, with a Python error set, if the array refuses.
nb::object capsule_of(nb::handle array, nb::handle stream) {
    static const nb::handle method = interned("__dlpack__");
    static const nb::handle keywords = nb::make_tuple(interned("stream"), interned("max_version")).release();
    static const nb::handle version = nb::make_tuple(dlpack::major_version, 0).release();
    PyObject* arguments[] = {array.ptr(), stream.ptr(), version.ptr()};
    PyObject* capsule = PyObject_VectorcallMethod(method.ptr(), arguments, 1, keywords.ptr());
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {  // From before DLPack 1.0.
        PyErr_Clear();
        capsule = PyObject_VectorcallMethod(method.ptr(), arguments, 1, nb::make_tuple("stream").ptr());
    }
    return nb::steal(capsule);
}

}  // namespace

nb::str text_of(std::string_view bytes) {
    return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

const Framework& Framework::of(nb::handle array) { return framework_of_type(array.type()); }

const Framework& Framework::numpy() { return framework_of_type(nb::module_::import_("numpy").attr("ndarray")); }

Stream Framework::current_stream(int device) const {
    if (!exchange) return stream_of(stream_function(device));
    void* stream = nullptr;
    if (exchange->current_stream(dlpack::cuda, device, &stream) != 0) throw nb::python_error();
    return static_cast<Stream>(stream);
}

void Array::locate(nb::handle object) try {
    array = nb::borrow(object);
    framework = &Framework::of(object);
    if (framework->exchange) {
        dlpack::Tensor tensor;
        if (framework->exchange->describe(object.ptr(), &tensor) != 0) throw nb::python_error();
        describe(tensor);
    } else if (framework->has_quick_attributes) {
        read_attributes();
    } else if (framework->has_current_stream()) {
        export_with(nb::int_(dlpack::no_ordering));
    } else {
        const nb::object place = object.attr("__dlpack_device__")();
        device = device_index(nb::cast<int32_t>(nb::int_(place[0])), nb::cast<int32_t>(place[1]));
    }
    if (!framework->has_lazy_views) return;
    static const nb::handle is_neg = interned("is_neg"), is_conj = interned("is_conj");
    refuse_lazy_view(is_neg, "is a negated view; pass its resolve_neg()");
    if (type.code == static_cast<uint8_t>(dlpack::Code::Complex)) {
        refuse_lazy_view(is_conj, "is a conjugated view; pass its resolve_conj()");
    }
} catch (const nb::python_error& error) {
    cannot_export(error);
}

void Array::refuse_lazy_view(nb::handle test, const char* fault) const {
    if (nb::cast<bool>(array.attr(test)())) throw BadArgument(fault);
}

void Array::finish_reading(Stream stream) {
    if (framework->has_current_stream()) return;
    if (device == cpu) return export_with(nb::none());
    // DLPack calls the default stream 1.
    export_with(nb::int_(stream ? reinterpret_cast<uintptr_t>(stream) : 1));
}

void Array::read_attributes() {
    static const nb::handle dtype_name = interned("dtype"), data_name = interned("data"), ptr_name = interned("ptr"),
                            device_id_name = interned("device_id"), shape_name = interned("shape"),
                            is_dense_name = interned("_c_contiguous");
    const nb::object dtype = array.attr(dtype_name);
    auto& dtypes = framework->exported_dtypes;
    const auto known = std::ranges::find_if(dtypes, [&](const auto& pair) { return pair.first.is(dtype); });
    const bool is_new = known == dtypes.end();
    if (is_new || !nb::getattr(array, is_dense_name, nb::none()).is(Py_True)) {
        export_with(nb::int_(dlpack::no_ordering));
        // The others, such as records, may be new objects each time.
        if (is_new && nb::cast<int>(dtype.attr("isbuiltin")) != 0) dtypes.emplace_back(dtype, type);
        return;
    }
    const nb::object memory = array.attr(data_name);
    Integers extents;
    for (const nb::handle extent : nb::cast<nb::tuple>(array.attr(shape_name)))
        extents.push_back(nb::cast<int64_t>(extent));
    describe({.data = reinterpret_cast<void*>(nb::cast<uintptr_t>(memory.attr(ptr_name))),
              .device = {dlpack::cuda, nb::cast<int32_t>(memory.attr(device_id_name))},
              .ndim = static_cast<int32_t>(extents.size()),
              .dtype = known->second,
              .shape = extents.data()});
}

void Array::export_with(nb::handle stream) {
    capsule = capsule_of(array, stream);
    bool is_bfloat = false;
    if (!capsule.is_valid()) {
        const nb::python_error error;
        const nb::object view = framework->python.attr("exportable_view")(array);
        if (view.is_none()) cannot_export(error);
        capsule = capsule_of(view, stream);
        if (!capsule.is_valid()) cannot_export(nb::python_error());
        is_bfloat = nb::str(array.attr("dtype")).equal(nb::str("bfloat16"));
    }
    // The capsule is left unconsumed, so dropping it calls the library's deleter.
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
        describe(*static_cast<dlpack::Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor")));
    } else {
        const auto* exported =
            static_cast<dlpack::VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
        if (!exported) cannot_export(nb::python_error());
        if (exported->major != dlpack::major_version) throw BadArgument("was exported in another version of DLPack");
        describe(exported->tensor);
        read_only = (exported->flags & (dlpack::read_only_flag | dlpack::copied_flag)) != 0;
    }
    if (is_bfloat) type.code = static_cast<uint8_t>(dlpack::Code::Bfloat);
}

void Array::describe(const dlpack::Tensor& tensor) {
    device = device_index(tensor.device.device_type, tensor.device.device_id);
    data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    type = tensor.dtype;
    shape.assign(tensor.shape, tensor.shape + tensor.ndim);
    int64_t count = 1;
    bool is_dense = true;
    for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
        is_dense &= !tensor.strides || shape[axis] == 1 || tensor.strides[axis] == count;
        count *= shape[axis];
    }
    if (!is_dense && count != 0) {
        throw BadArgument(fmt::format("must be contiguous in row-major order, but has shape ({}) and strides ({})",
                                      fmt::join(shape, ", "),
                                      fmt::join(tensor.strides, tensor.strides + tensor.ndim, ", ")));
    }
    bytes = count * type.lanes * type.bits / 8;
}

Stream stream_of(nb::handle object) {
    static const nb::handle attributes[] = {interned("ptr"), interned("cuda_stream")};
    nb::object handle = nb::borrow(object);
    for (const nb::handle attribute : attributes) {
        if (!nb::isinstance<nb::int_>(handle)) handle = nb::getattr(object, attribute, object);
    }
    if (!nb::isinstance<nb::int_>(handle) && nb::hasattr(object, "__cuda_stream__")) {
        handle = object.attr("__cuda_stream__")()[1];
    }
    uintptr_t value = 0;
    if (!nb::isinstance<nb::int_>(handle) || !nb::try_cast(handle, value)) {
        throw BadArgument(fmt::format("must be a CUDA stream or its handle, not {}", nb::repr(object).c_str()));
    }
    return reinterpret_cast<Stream>(value);
}

std::string type_name(dlpack::Type type) {
    const std::string lanes = type.lanes == 1 ? "" : fmt::format("x{}", type.lanes);
    switch (static_cast<dlpack::Code>(type.code)) {
        case dlpack::Code::Bool: return "bool" + lanes;
        case dlpack::Code::Int: return fmt::format("int{}{}", type.bits, lanes);
        case dlpack::Code::UInt: return fmt::format("uint{}{}", type.bits, lanes);
        case dlpack::Code::Bfloat: return fmt::format("bfloat{}{}", type.bits, lanes);
        case dlpack::Code::Complex: return fmt::format("complex{}{}", type.bits, lanes);
        default: return fmt::format("float{}{}", type.bits, lanes);
    }
}

std::string device_name(int device) { return device == cpu ? "the CPU" : fmt::format("GPU {}", device); }

}  // namespace cgc::python
