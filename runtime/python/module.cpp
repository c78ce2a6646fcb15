// cgc._core, which only the package's own Python code uses. _core.pyi declares the same names.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "runtime/core/evaluator.hpp"
#include "runtime/gpu/target.hpp"
#include "runtime/jit/cache.hpp"
#include "runtime/profiler/picture.hpp"
#include "runtime/python/dispatcher.hpp"
#include "runtime/python/xla.hpp"
#include "runtime/tune/tune.hpp"

namespace cgc::python {
namespace {

using format::DeclaredParameter;
using format::Request;

nb::object package_error(const char* name, std::string_view message) {
    return nb::module_::import_("cgc._errors").attr(name)(text_of(message));
}

void raise(const nb::object& error) { PyErr_SetObject(error.type().ptr(), error.ptr()); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const ArgumentError& error) {
        raise(package_error("ArgumentError", error.what()));
    } catch (const Error& error) {
        raise(package_error("launch_error", error.what()));
    }
}

/// Runs the compiler without the GIL. A fault in the program becomes cgc.CompileError.
template <class Work>
auto compiling(const Work& work) try {
    const nb::gil_scoped_release others;
    return work();
} catch (const Error& error) {
    raise(package_error(error.kind() == Error::Kind::program ? "CompileError" : "Error", error.what()));
    throw nb::python_error();
}

/// A slot, since a method would cost a second copy of the arguments.
PyObject* call_dispatcher(PyObject* self, PyObject* positional, PyObject* keywords) noexcept {
    try {
        return nb::cast<Dispatcher&>(nb::handle(self)).call(self, positional, keywords).release().ptr();
    } catch (nb::python_error& error) {
        error.restore();
    } catch (...) {
        try {
            translate(std::current_exception(), nullptr);
        } catch (nb::python_error& error) {
            error.restore();
        } catch (const std::bad_alloc&) {
            PyErr_NoMemory();
        } catch (const std::exception& error) {
            PyErr_SetString(PyExc_RuntimeError, error.what());
        }
    }
    return nullptr;
}

void bind_parameters(nb::module_& module) {
    nb::class_<DeclaredParameter>(module, "Parameter")
        .def_ro("name", &DeclaredParameter::name)
        .def_prop_ro("kind",
                     [](const DeclaredParameter& parameter) {
                         constexpr const char* names[] = {"size", "bounded size", "scalar", "in", "out", "inout"};
                         return names[static_cast<size_t>(parameter.kind)];
                     })
        .def_prop_ro("type", [](const DeclaredParameter& parameter) { return parameter.type.name; })
        .def_prop_ro(
            "dtype",
            [](const DeclaredParameter& parameter) { return Parameter(parameter, {}).layout({}, false).first; })
        .def_prop_ro(
            "element_shape",
            [](const DeclaredParameter& parameter) { return Parameter(parameter, {}).layout({}, false).second; })
        .def_prop_ro("_complex_dtype",
                     [](const DeclaredParameter& parameter) {
                         const auto [dtype, lanes] = Parameter(parameter, {}).layout({}, true);
                         return dtype.starts_with("complex") ? std::optional(dtype) : std::nullopt;
                     })
        .def_prop_ro("_bytes", [](const DeclaredParameter& parameter) { return parameter.type.size; })
        .def_prop_ro("_is_struct", [](const DeclaredParameter& parameter) { return !parameter.type.scalar; })
        .def_prop_ro(
            "is_number",
            [](const DeclaredParameter& parameter) { return parameter.type.scalar && parameter.type.lanes == 1; })
        .def_ro("extents", &DeclaredParameter::extents)
        .def_ro("list_length", &DeclaredParameter::list_length)
        .def_ro("_written_extents", &DeclaredParameter::written_extents)
        .def_ro("_written_length", &DeclaredParameter::written_length)
        .def_ro("_written_default", &DeclaredParameter::written_default)
        .def_ro("has_default", &DeclaredParameter::has_default)
        .def_ro("host", &DeclaredParameter::host);
}

/// The extents of each array and each member of a list.
std::map<std::string, std::vector<int64_t>> shapes_of(const Program& program,
                                                      const std::map<std::string, int64_t>& bounded_sizes) {
    const format::Image& image = program.image();
    core::Evaluator extents(image.extents);
    extents.update([&](const format::Expression& size) { return bounded_sizes.at(image.parameters[size.index].name); });
    std::map<std::string, std::vector<int64_t>> shapes;
    for (const format::Parameter& array : image.parameters) {
        if (array.kind < format::ParameterKind::in) continue;
        std::vector<int64_t>& shape = shapes[array.name];
        for (const format::ExprIndex extent : array.extents) {
            shape.push_back(std::max<int64_t>(0, static_cast<int64_t>(extents.values()[extent])));
        }
    }
    return shapes;
}

/// The fixed sizes, and the defaults of the other sizes and the scalars, as a call would take them.
nb::dict values_of(const Program& program) {
    nb::dict values;
    for (const format::Parameter& parameter : program.image().parameters) {
        if (!parameter.value.empty()) values[parameter.name.c_str()] = python_value(parameter.type, parameter.value);
    }
    return values;
}

void bind_programs(nb::module_& module) {
    nb::class_<Program>(module, "Program")
        .def_static("load", [](const nb::bytes& path) { return Program::load(path.c_str()); })
        .def_prop_ro("name", &Program::name)
        .def_prop_ro("parameters", [](const Program& program) { return format::signature_of(program.image()); })
        .def_prop_ro("sizes",
                     [](const Program& program) {
                         std::map<std::string, int64_t> sizes;
                         for (const cgc::Parameter& parameter : program.parameters()) {
                             if (parameter.kind == cgc::Parameter::Kind::fixed_size)
                                 sizes[parameter.name] = parameter.size;
                         }
                         return sizes;
                     })
        .def_prop_ro(
            "externs",
            [](const Program& program) {
                nb::list externs;
                for (const auto& [name, host, parameters] : program.image().externs) {
                    externs.append(nb::make_tuple(name, host, format::signature_of({.parameters = parameters})));
                }
                return externs;
            })
        .def_prop_ro("values", values_of)
        .def("shapes", shapes_of)
        .def("picture",
             [](const Program& program) { return text_of(profiler::picture(program.image().variants.front())); });
}

/// With no index, the GPU in use.
std::optional<DeviceInfo> gpu_at(std::optional<int> index) {
    if (index == cpu) return std::nullopt;
    // The current context may have only a part of its GPU.
    const std::optional<DeviceInfo> device = Device::find_gpu();
    return device && index && device->index != *index ? Device::find_gpu(index) : device;
}

/// Also lets Ctrl-C end a search.
void log_progress(const std::string& line) {
    const nb::gil_scoped_acquire python;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    nb::module_::import_("logging").attr("getLogger")("cgc").attr("info")(text_of(line));
}

void bind_compiler(nb::module_& module) {
    nb::class_<Instantiator>(module, "Instantiator");  // NOLINT(bugprone-unused-raii)
    nb::class_<Tuning>(module, "Tuning")
        .def(
            "__init__",
            [](Tuning* tuning, const nb::bytes& schedule, double seconds, double tolerance, const Instantiator* maker) {
                new (tuning)
                    Tuning{schedule.c_str(), maker ? maker->instantiate : nullptr, seconds, tolerance, log_progress};
            },
            nb::arg("schedule"), nb::arg("seconds"), nb::arg("tolerance"), nb::arg("instantiator").none());
    nb::class_<Request>(module, "Request")
        .def(
            "__init__",
            [](Request* request, const nb::bytes& path, std::optional<std::string> text, uint32_t first_line) {
                new (request) Request{.path = path.c_str(), .text = std::move(text), .first_line = first_line};
            },
            nb::arg("path"), nb::arg("text").none(), nb::arg("first_line"))
        .def_rw("values", &Request::values)
        .def_rw("graph", &Request::graph)
        .def_rw("include_directories", &Request::include_directories)
        .def_rw("definitions", &Request::definitions)
        .def_rw("architectures", &Request::architectures)
        .def_rw("level", &Request::level)
        .def_rw("alignment", &Request::alignment)
        .def_rw("fmad", &Request::fmad)
        .def_rw("fast_math", &Request::fast_math)
        .def_rw("line_info", &Request::line_info)
        .def_rw("tile_memory", &Request::tile_memory)
        .def_rw("source_only", &Request::source_only)
        .def_rw("checked", &Request::checked)
        .def(
            "target",
            [](Request& request, std::optional<int> index) {
                const std::optional<DeviceInfo> device = gpu_at(index);
                if (device) gpu::target(request, *device);
                return device.has_value();
            },
            nb::arg("device").none())
        .def("parameters",
             [](const Request& request) { return compiling([&] { return cache::declared_parameters(request); }); })
        .def(
            "compile",
            [](const Request& request, const Tuning& tuning, std::optional<int> device) {
                auto [compiled, warning] = compiling([&] { return tune::compile(request, tuning, gpu_at(device)); });
                return nb::make_tuple(Program(std::move(compiled.image)), text_of(compiled.warnings + warning));
            },
            nb::arg("tuning"), nb::arg("device").none())
        .def(
            "explain",
            [](Request request, const Tuning& tuning, std::optional<int> device) {
                request.report = Request::Report::explanation;
                const auto [compiled, warning] =
                    compiling([&] { return tune::compile(request, tuning, gpu_at(device)); });
                return nb::make_tuple(text_of(compiled.report), text_of(warning));
            },
            nb::arg("tuning"), nb::arg("device").none());
    module.def(
        "architecture",
        [](std::optional<int> device) {
            const auto gpu = Device::find_gpu(device);
            return gpu ? std::optional(gpu->architecture) : std::nullopt;
        },
        nb::arg("device").none());
}

void bind_calls(nb::module_& module) {
    static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_dispatcher)}, {}};
    nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots))
        .def("__init__",
             [](Dispatcher* dispatcher, const std::vector<DeclaredParameter>& parameters, std::string name,
                std::map<std::string, int64_t> fixed_sizes, uint32_t alignment, bool is_instance, bool check) {
                 new (dispatcher)
                     Dispatcher(parameters, {std::move(name), std::move(fixed_sizes), alignment, is_instance, check});
             })
        .def("_run_as_operator",
             [](nb::handle self, const nb::dict& arguments) {
                 nb::cast<Dispatcher&>(self).call(self, nb::tuple(), arguments, Dispatcher::Caller::framework);
             })
        .def("_synchronize", &Dispatcher::synchronize)
        .def("_reset", &Dispatcher::reset)
        .def("_clear", &Dispatcher::clear);
    module.def("release_finished", &Runner::release_finished);
    module.def("synchronize_all", &Runner::synchronize_all);
    module.def("order_streams", [](int device, uintptr_t before, uintptr_t after) {
        order_streams(device, reinterpret_cast<Stream>(before), reinterpret_cast<Stream>(after));
    });
}

}  // namespace
}  // namespace cgc::python

NB_MODULE(_core, module) {
    // What a caller's CUDA graph still needs at exit is left alone.
    nanobind::set_leak_warnings(false);
    nanobind::register_exception_translator(cgc::python::translate);
    module.attr("version") = CGC_VERSION;
    cgc::python::bind_parameters(module);
    cgc::python::bind_programs(module);
    cgc::python::bind_compiler(module);
    cgc::python::bind_calls(module);
    cgc::python::bind_xla(module);
}
