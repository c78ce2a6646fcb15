#include "runtime/python/xla.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <span>

#include "runtime/python/array.hpp"
#include "runtime/python/contexts.hpp"
#include "runtime/python/xla_abi.hpp"

namespace cgc::python {
namespace {

using dlpack::Code;

/// An operand, which is valid only while its handler runs.
struct XlaBuffer {
    dlpack::Tensor tensor;
};

thread_local Stream handler_stream = nullptr;

/// XLA's threads may outlast the interpreter. Each holds this while it uses Python.
auto& interpreter = *new std::shared_mutex;
std::atomic<bool> is_open = false;
nb::handle run_call;

dlpack::Type type_of(xla::DataType type) {
    const auto of = [](Code code, uint8_t bits) { return dlpack::Type{static_cast<uint8_t>(code), bits, 1}; };
    switch (type) {
        using enum xla::DataType;
        case boolean: return of(Code::Bool, 8);
        case s8: return of(Code::Int, 8);
        case s16: return of(Code::Int, 16);
        case s32: return of(Code::Int, 32);
        case s64: return of(Code::Int, 64);
        case f8e5m2:  // A graph's FP8 types are structs of one byte.
        case f8e4m3fn:
        case u8: return of(Code::UInt, 8);
        case u16: return of(Code::UInt, 16);
        case u32: return of(Code::UInt, 32);
        case u64: return of(Code::UInt, 64);
        case f16: return of(Code::Float, 16);
        case f32: return of(Code::Float, 32);
        case f64: return of(Code::Float, 64);
        case bf16: return of(Code::Bfloat, 16);
        case c64: return of(Code::Complex, 64);
        case c128: return of(Code::Complex, 128);
    }
    throw std::runtime_error(fmt::format("cgc can't take an array of XLA's type {}", static_cast<int>(type)));
}

/// Waits for the work that computes the buffer.
nb::bytes contents(const XlaBuffer& buffer) {
    const dlpack::Tensor& tensor = buffer.tensor;
    size_t size = tensor.dtype.bits / 8;
    for (const int64_t extent : std::span(tensor.shape, tensor.ndim)) size *= extent;
    if (tensor.device.device_type == dlpack::cpu) return nb::bytes(tensor.data, size);
    std::string bytes(size, '\0');
    const gpu::SetupScope scope(Context::of(tensor.device.device_id, handler_stream).handle);
    {
        const nb::gil_scoped_release others;
        gpu::check(gpu::driver().cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(bytes.data()),
                                               reinterpret_cast<CUdeviceptr>(tensor.data), size, handler_stream),
                   "read a traced scalar");
        gpu::check(gpu::driver().cuStreamSynchronize(handler_stream), "read a traced scalar");
    }
    return nb::bytes(bytes.data(), size);
}

/// So that a call reads these buffers, and finds their stream, as it does any library's.
constexpr dlpack::ExchangeApi exchange_api{.major = dlpack::major_version,
                                           .describe =
                                               [](void* buffer, dlpack::Tensor* described) {
                                                   *described =
                                                       nb::inst_ptr<XlaBuffer>(static_cast<PyObject*>(buffer))->tensor;
                                                   return 0;
                                               },
                                           .current_stream =
                                               [](int32_t /*type*/, int32_t /*device*/, void** stream) {
                                                   *stream = handler_stream;
                                                   return 0;
                                               }};

int64_t call_number(const xla::Attributes& attributes) {
    if (attributes.count == 1 && attributes.kinds[0] == xla::Attributes::scalar) {
        const auto& scalar = *static_cast<const xla::ScalarAttribute*>(attributes.values[0]);
        if (scalar.type == xla::DataType::s64) return *static_cast<const int64_t*>(scalar.value);
    }
    throw std::runtime_error("this custom call wasn't made by cgc's jax_op");
}

void run(const xla::CallFrame& frame, nb::dlpack::device device) {
    const std::shared_lock lock(interpreter);
    if (!is_open) throw std::runtime_error("Python is exiting");
    const nb::gil_scoped_acquire python;
    try {
        nb::list buffers;
        for (const xla::Buffer* buffer : std::span(frame.operands.buffers, frame.operands.count)) {
            buffers.append(XlaBuffer{{.data = buffer->data,
                                      .device = device,
                                      .ndim = static_cast<int32_t>(buffer->rank),
                                      .dtype = type_of(buffer->type),
                                      .shape = buffer->extents}});
        }
        run_call(call_number(frame.attributes), buffers);
    } catch (const nb::python_error& error) {
        throw std::runtime_error(
            fmt::format("{}: {}", nb::type_name(error.type()).c_str(), nb::str(error.value()).c_str()));
    }
}

template <dlpack::DeviceType type>
xla::Error* handle(xla::CallFrame* frame) noexcept try {
    const xla::Api& api = *frame->api;
    if (xla::Extension* extension = frame->head.extensions; extension && extension->type == xla::Extension::metadata) {
        auto& metadata = *static_cast<xla::MetadataExtension*>(extension)->metadata;
        metadata.version = {
            {sizeof(xla::Version)}, xla::major_version, std::min(xla::minor_version, api.version.minor)};
        metadata.traits = 0;
        return nullptr;
    }
    xla::Query<void*> stream{.context = frame->context};
    xla::Query<int32_t> device{.context = frame->context};
    if (type == dlpack::cuda) {
        if (xla::Error* error = api.stream(&stream)) return error;
        if (xla::Error* error = api.device_ordinal(&device)) return error;
    }
    handler_stream = static_cast<Stream>(stream.answer);
    run(*frame, {type, device.answer});
    return nullptr;
} catch (const std::exception& error) {
    xla::CreateError request{{sizeof(request)}, error.what(), xla::CreateError::unknown};
    return frame->api->create_error(&request);
}

}  // namespace

void bind_xla(nb::module_& module) {
    nb::class_<XlaBuffer>(module, "XlaBuffer").def("contents", contents).attr("__dlpack_c_exchange_api__") =
        nb::capsule(&exchange_api, "dlpack_exchange_api");
    module.def("open_xla", [](const nb::callable& function) {
        run_call = function.inc_ref();
        is_open = true;
        nb::dict handlers;
        handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(handle<dlpack::cpu>));
        handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(handle<dlpack::cuda>));
        return handlers;
    });
    module.def("close_xla", [] {
        is_open = false;
        const nb::gil_scoped_release others;
        const std::unique_lock wait_for_handlers(interpreter);
    });
}

}  // namespace cgc::python
