#include "runtime/python/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/python/binding.hpp"

namespace cgc::python {
namespace {

using format::ParameterKind;

bool has_state(const format::Image& image) {
    // The compiler's own counters are state too. Their names have a space, which none of the user's can.
    return std::ranges::any_of(image.variants.front().buffers, [](const format::Buffer& buffer) {
        return buffer.kind == format::BufferKind::state && buffer.name.find(' ') == std::string::npos;
    });
}

}  // namespace

class Dispatcher::Call {
public:
    Call(Dispatcher& owner, nb::handle self, Arguments& arguments, Caller caller)
        : owner_(owner),
          self_(self),
          arguments_(arguments),
          caller_(caller),
          place_(arguments, owner.runners_.home()) {}

    nb::object run() {
        arguments_.read(place_.stream);
        const std::shared_ptr<Runner> runner =
            owner_.runners_.find(arguments_, place_, alignment(), [this] { return make_runner(); });
        runner->require_context();
        {
            const Runner::Turn turn(*runner);
            bind_arguments(*runner, arguments_, place_);
            if (caller_ == Caller::user) announce_writes();
            launch(*runner);
        }
        return caller_ == Caller::user ? outputs() : nb::none();
    }

private:
    /// A view that starts off the usual alignment gets code that doesn't assume it.
    int64_t alignment() const {
        const Options& options = owner_.options_;
        return options.is_instance ? options.alignment : arguments_.alignment(options.alignment);
    }

    std::shared_ptr<Runner> make_runner() {
        nb::dict sizes;
        arguments_.for_each([&](size_t i, const Parameter& parameter, const Argument&) {
            if (parameter.kind != ParameterKind::fixed_size) return;
            const int64_t size = arguments_.sizes[i];
            if (size == unknown_size && !parameter.has_default) throw BadArgument("is missing, and no shape gives it");
            if (size != unknown_size) sizes[parameter.keyword] = size;
        });
        // The graph is planned for the multiprocessors of the current context.
        std::optional<gpu::ContextScope> scope;
        if (place_.device != cpu) scope.emplace(place_.context.handle);
        // Nothing may run during a capture.
        Instantiator for_tuning;
        if (!place_.capture.graph) for_tuning.instantiate = [this](const Program& plan) { return graph_to_time(plan); };
        const auto program =
            nb::cast<Program>(self_.attr("_program_for")(place_.device, sizes, alignment(), std::move(for_tuning)));
        require_owner(program);
        return std::make_shared<Runner>(program, place_.device, place_.context, owner_.options_.check);
    }

    void require_owner(const Program& program) const {
        if (!owner_.options_.is_instance && has_state(program.image())) {
            throw Error(Error::Kind::usage,
                        fmt::format("graph '{}' has state, so it needs an owner: call the result of "
                                    "its instance(…) method",
                                    program.name()));
        }
    }

    /// Is called without the GIL.
    Graph graph_to_time(const Program& program) try {
        const nb::gil_scoped_acquire python;
        require_owner(program);
        Runner runner(program, place_.device, place_.context, false);
        bind_arguments(runner, arguments_, place_);
        provide_externs(runner, tuned_externs_.emplace_back(self_.attr("_externs")));
        {
            const nb::gil_scoped_release others;
            const Device& device = runner.graph->device();
            device.synchronize(place_.stream);
            for (Stream current : place_.current_streams) device.synchronize(current);
        }
        return std::move(*runner.graph);
    } catch (const BadArgument& fault) {
        arguments_.refuse(fault);
    }

    /// Tells each library that asks which of its arrays are about to change, in one call for a run of them.
    void announce_writes() {
        nb::handle listener;
        nb::object written;
        arguments_.for_each_array([&](size_t, const Parameter& parameter, const Given& argument) {
            const nb::object& on_write = argument.array.framework->on_write;
            if (!parameter.is_written() || argument.is_allocated || !on_write.is_valid()) return;
            if (!listener.is(on_write)) {
                if (listener.is_valid()) listener(written);
                listener = on_write;
                written = nb::list();
            }
            nb::borrow<nb::list>(written).append(argument.value);
        });
        if (listener.is_valid()) listener(written);
    }

    void launch(Runner& runner) {
        const auto& current_streams = place_.current_streams;
        // The library's allocator already orders its own memory against its current stream.
        const bool on_own_stream = !place_.capture.graph && place_.framework->has_current_stream() &&
                                   !current_streams.empty() && current_streams.front() == place_.stream;
        boost::container::small_vector<Reference*, 8> used;
        arguments_.for_each_array([&](size_t, const Parameter& parameter, Given& argument) {
            if (caller_ == Caller::framework || (argument.is_allocated && on_own_stream && !parameter.host)) return;
            used.push_back(&argument.array);
        });
        Reference externs;
        if (!runner.program.image().externs.empty()) {
            externs.array = self_.attr("_externs");
            provide_externs(runner, externs.array);
            used.push_back(&externs);
        }
        for (Stream current : current_streams) order_streams(place_.device, current, place_.stream);
        runner.launch(place_.stream, place_.context, place_.capture, {used.data(), used.size()});
        if (arguments_.stream.is_valid()) return;
        for (Stream current : current_streams) order_streams(place_.device, place_.stream, current);
    }

    nb::object result(Given& output) const {
        if (!output.is_allocated || place_.device == cpu || place_.framework->has_current_stream())
            return std::move(output.value);
        return place_.framework->python.attr("written_on")(output.value, place_.device,
                                                           reinterpret_cast<uintptr_t>(place_.stream));
    }

    nb::object outputs() {
        boost::container::small_vector<nb::object, 4> written;
        arguments_.for_each([&](size_t, const Parameter& parameter, Argument& argument) {
            if (parameter.kind != ParameterKind::out) return;
            if (!parameter.list_length) return written.push_back(result(argument));
            nb::list members;
            for (Given& member : argument.members) members.append(result(member));
            written.push_back(std::move(members));
        });
        if (written.size() < 2) return written.empty() ? nb::none() : std::move(written.front());
        static const nb::handle outputs_type = interned("_outputs");
        nb::list items;
        for (const nb::object& array : written) items.append(array);
        // Skips the named tuple's own constructor, which is written in Python.
        const nb::object type = self_.attr(outputs_type);
        PyObject* tuple =
            PyTuple_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), nb::make_tuple(items).ptr(), nullptr);
        if (!tuple) throw nb::python_error();
        return nb::steal(tuple);
    }

    Dispatcher& owner_;
    nb::handle self_;
    Arguments& arguments_;
    Caller caller_;
    const Placement place_;
    std::vector<nb::object> tuned_externs_;  ///< Kept alive, though another thread may provide others.
};

Dispatcher::Dispatcher(const std::vector<format::DeclaredParameter>& declared, Options options)
    : options_(std::move(options)), runners_(options_.is_instance) {
    for (const auto& parameter : declared) {
        parameters_.emplace_back(parameter, declared);
        const auto fixed = options_.fixed_sizes.find(parameter.name);
        fixed_sizes_.push_back(fixed == options_.fixed_sizes.end() ? unknown_size : fixed->second);
    }
}

nb::object Dispatcher::call(nb::handle self, nb::handle positional, nb::handle keywords, Caller caller) {
    Arguments arguments(options_.name, parameters_, fixed_sizes_);
    try {
        arguments.match(positional, keywords);
        return Call(*this, self, arguments, caller).run();
    } catch (const BadArgument& fault) {
        arguments.refuse(fault);
    }
}

void Dispatcher::synchronize() {
    for (const auto& runner : runners_.all()) {
        const Runner::Turn turn(*runner);
        runner->synchronize();
    }
}

void Dispatcher::reset() {
    for (const auto& runner : runners_.all()) {
        const Runner::Turn turn(*runner);
        runner->reset();
    }
}

}  // namespace cgc::python
