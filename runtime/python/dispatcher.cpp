#include "runtime/python/dispatcher.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace cgc::python {
namespace {

using format::ParameterKind;

constexpr int64_t unknown = -1;
// The runners that were used longest ago go when there are this many, or their temporaries take this share of memory.
constexpr size_t most_runners = 256;
constexpr uint64_t memory_share = 8;
constexpr uint64_t most_cpu_bytes = uint64_t{2} << 30;

uint64_t temporary_bytes(const Runner& runner) { return runner.program.image().variants.front().temporary_bytes; }

bool has_state(const format::Image& image) {
    // The compiler's own counters are state too. Their names have a space, which none of the user's can.
    return std::ranges::any_of(image.variants.front().buffers, [](const format::Buffer& buffer) {
        return buffer.kind == format::BufferKind::state && buffer.name.find(' ') == std::string::npos;
    });
}

/// The ranks of an NCCL call must record it together, so none may replace such a runner by itself.
bool communicates(const Runner& runner) {
    const auto is_nccl = [](const format::Extern& declared) { return declared.name.starts_with("nccl_"); };
    return runner.device != cpu && std::ranges::any_of(runner.program.image().externs, is_nccl);
}

bool same_text(nb::handle a, nb::handle b) { return PyUnicode_Compare(a.ptr(), b.ptr()) == 0; }

}  // namespace

class Dispatcher::Call {
public:
    Call(Dispatcher& owner, nb::handle self)
        : owner_(owner),
          parameters_(owner.parameters_),
          self_(self),
          arguments_(parameters_.size()),
          sizes_(owner.fixed_sizes_) {}

    nb::object run(nb::handle positional, nb::handle keywords) try {
        match(positional, keywords);
        read_lists();
        choose_device();
        choose_stream();
        read_sizes_and_arrays();
        const std::shared_ptr<Runner> runner = find_runner();
        runner->require_context();
        runner->last_use = ++owner_.calls_;
        {
            const Runner::Turn turn(*runner);
            set_values(*runner);
            bind_arrays(*runner);
            launch(*runner);
        }
        return outputs();
    } catch (const BadArgument& error) {
        refuse(fmt::format("'{}' {}", subject_, error.what()));
    }

private:
    struct Given {
        nb::object value;
        Array array;
        bool is_allocated = false;
    };
    struct Member : Given {
        std::string name;
    };
    struct Argument : Given {
        std::vector<Member> members;  ///< Of a list.
    };

    [[noreturn]] void refuse(const std::string& reason) const {
        throw ArgumentError(fmt::format("{}: {}", owner_.options_.name, reason));
    }

    /// Calls `visit(position, parameter, argument)` for each parameter, which is then the subject of a BadArgument.
    template <class Visit>
    void for_each(const Visit& visit) {
        for (size_t i = 0; i < parameters_.size(); ++i) {
            subject_ = parameters_[i].name;
            visit(i, parameters_[i], arguments_[i]);
        }
    }

    /// The same for each array, and each member that a list has so far.
    template <class Visit>
    void for_each_array(const Visit& visit) {
        for_each([&](size_t i, const Parameter& parameter, Argument& argument) {
            if (parameter.is_array() && !parameter.list_length) visit(i, parameter, argument);
            for (Member& member : argument.members) {
                subject_ = member.name;
                visit(i, parameter, member);
            }
        });
    }

    static void make_members(const Parameter& list, Argument& argument, size_t count) {
        argument.members = std::vector<Member>(count);
        for (size_t i = 0; i < count; ++i) argument.members[i].name = format::member_name(list.name, i);
    }

    void read_lists() {
        for_each([&](size_t, const Parameter& parameter, Argument& argument) {
            if (!parameter.list_length) return;
            if (!argument.value.is_valid() && parameter.kind != ParameterKind::out) throw BadArgument("is missing");
            if (!argument.value.is_valid()) return;
            if (!PyList_Check(argument.value.ptr()) && !PyTuple_Check(argument.value.ptr())) {
                throw BadArgument(
                    fmt::format("must be a list or a tuple of arrays, not {}", nb::inst_name(argument.value).c_str()));
            }
            const nb::tuple items(argument.value);
            if (items.empty()) throw BadArgument("is an empty list");
            make_members(parameter, argument, items.size());
            for (size_t i = 0; i < items.size(); ++i) {
                if (!items[i].is_none()) argument.members[i].value = items[i];
            }
        });
    }

    void match(nb::handle positional, nb::handle keywords) {
        size_t next = 0;
        for (const nb::handle value : nb::borrow<nb::tuple>(positional)) {
            while (next < parameters_.size() && parameters_[next].is_size()) ++next;
            if (next == parameters_.size()) refuse("there are too many positional arguments; sizes go by keyword");
            if (!value.is_none()) arguments_[next].value = nb::borrow(value);
            ++next;
        }
        PyObject *keyword = nullptr, *value = nullptr;
        for (Py_ssize_t at = 0; keywords.is_valid() && PyDict_Next(keywords.ptr(), &at, &keyword, &value);) {
            nb::object& place = place_of(keyword);
            if (place.is_valid()) refuse(fmt::format("'{}' is given twice", nb::str(nb::handle(keyword)).c_str()));
            if (value != Py_None) place = nb::borrow(value);
        }
    }

    nb::object& place_of(nb::handle keyword) {
        static const nb::handle stream = interned("stream"), like = interned("like");
        auto found = std::ranges::find_if(parameters_, [&](const Parameter& p) { return p.keyword.is(keyword); });
        if (found == parameters_.end()) {
            found =
                std::ranges::find_if(parameters_, [&](const Parameter& p) { return same_text(p.keyword, keyword); });
        }
        if (found != parameters_.end()) return arguments_[found - parameters_.begin()].value;
        if (same_text(keyword, stream)) return given_stream_;
        if (same_text(keyword, like)) return like_;
        std::string names;
        for (const Parameter& parameter : parameters_) names += (names.empty() ? "; it has " : ", ") + parameter.name;
        refuse(fmt::format("there is no parameter '{}'{}", nb::str(keyword).c_str(), names));
    }

    /// The first array that isn't a `host` one decides, and gives its framework to the outputs.
    void choose_device() {
        std::string_view decider;
        Array* first_host = nullptr;
        const auto consider = [&](const Array& array) {
            if (!framework_) {
                std::tie(framework_, device_, decider) = std::tuple(array.framework, array.device, subject_);
            } else if (array.device != device_) {
                throw BadArgument(fmt::format("is on {}, but '{}' is on {}", device_name(array.device), decider,
                                              device_name(device_)));
            }
        };
        if (like_.is_valid()) {
            subject_ = "like";
            Array like;
            like.locate(like_);
            consider(like);
        }
        for_each_array([&](size_t, const Parameter& parameter, Given& argument) {
            if (!argument.value.is_valid() && parameter.kind != ParameterKind::out) throw BadArgument("is missing");
            if (!argument.value.is_valid()) return;
            argument.array.locate(argument.value);
            if (parameter.is_written() && argument.array.framework->immutable) {
                throw BadArgument(
                    parameter.kind == ParameterKind::out
                        ? "is written, but the array is immutable; leave it out to have a new one returned"
                        : "is written, but the array is immutable");
            }
            if (!parameter.host) return consider(argument.array);
            if (argument.array.device != cpu) throw BadArgument("is a host array, but is on a GPU");
            if (!first_host) first_host = &argument.array;
        });

        const Runner* instance =
            owner_.options_.is_instance && !owner_.runners_.empty() ? owner_.runners_.begin()->second.get() : nullptr;
        if (framework_) {
            subject_ = decider;
            if (instance && instance->device != device_) refuse_other_device(*instance);
        } else if (instance) {
            std::tie(framework_, device_) = std::tuple(owner_.instance_framework_, instance->device);
        } else if (first_host) {
            first_host->finish_reading(nullptr);
            std::tie(framework_, device_) = std::tuple(first_host->framework, device_that_pinned(first_host->data));
        } else {
            framework_ = &Framework::numpy();
        }
    }

    [[noreturn]] void refuse_other_device(const Runner& instance) const {
        throw BadArgument(
            fmt::format("is on {}, but this instance is on {}", device_name(device_), device_name(instance.device)));
    }

    void choose_stream() {
        subject_ = "stream";
        if (given_stream_.is_valid()) stream_ = stream_of(given_stream_);
        if (device_ == cpu) return;
        boost::container::small_vector<const Framework*, 2> seen;
        const auto add = [&](const Framework* framework) {
            if (!framework || !framework->has_current_stream() || std::ranges::count(seen, framework) != 0) return;
            seen.push_back(framework);
            current_streams_.push_back(framework->current_stream(device_));
        };
        add(framework_);
        for_each_array([&](size_t, const Parameter&, const Given& argument) { add(argument.array.framework); });
        subject_ = "stream";
        if (!given_stream_.is_valid() && !current_streams_.empty()) stream_ = current_streams_.front();
        context_ = Context::of(device_, stream_);
        capture_ = Capture::of(context_, stream_);
    }

    /// A caller who names a bounded size may pass arrays that have room for more.
    bool may_be_longer(const Parameter& array) const {
        const int size = array.extent_sizes.empty() ? -1 : array.extent_sizes.front();
        return size >= 0 && parameters_[size].kind == ParameterKind::bounded_size && arguments_[size].value.is_valid();
    }

    void read_sizes_and_arrays() {
        for_each([&](size_t i, const Parameter& parameter, const Argument& argument) {
            if (!parameter.is_size() || !argument.value.is_valid()) return;
            const int64_t size = parameter.size_from(argument.value);
            if (sizes_[i] != unknown && sizes_[i] != size) {
                throw BadArgument(fmt::format("is fixed at {}, and can't be {}", sizes_[i], size));
            }
            sizes_[i] = size;
        });
        for_each([&](size_t, const Parameter& parameter, const Argument& argument) {
            if (parameter.length_size < 0 || argument.members.empty()) return;
            int64_t& size = sizes_[parameter.length_size];
            if (size == unknown) size = std::ssize(argument.members);
            if (size == std::ssize(argument.members)) return;
            throw BadArgument(fmt::format("has {} arrays, but its length must be {} = {}", argument.members.size(),
                                          *parameter.list_length, size));
        });
        for_each_array([&](size_t, const Parameter& parameter, Given& argument) {
            if (!argument.array.framework) return;
            Array& array = argument.array;
            array.finish_reading(stream_);
            parameter.check(array);
            has_complex_ |= array.type.code == static_cast<uint8_t>(dlpack::Code::Complex);
            if (array.bytes != 0 && !parameter.extents.empty())
                address_bits_ |= reinterpret_cast<uintptr_t>(array.data);
            for (size_t axis = may_be_longer(parameter) ? 1 : 0; axis < parameter.extents.size(); ++axis) {
                const int size = parameter.extent_sizes[axis];
                if (size < 0) continue;
                if (sizes_[size] == unknown) sizes_[size] = array.shape[axis];
                if (sizes_[size] == array.shape[axis]) continue;
                throw BadArgument(fmt::format("has shape ({}), but its axis {} must be {} = {}",
                                              fmt::join(array.shape, ", "), axis, parameters_[size].name,
                                              sizes_[size]));
            }
        });
    }

    /// A view that starts off the usual alignment gets code that doesn't assume it.
    int64_t alignment() const {
        const uint64_t bits = address_bits_ | owner_.options_.alignment;
        return static_cast<int64_t>(bits & -bits);
    }

    std::shared_ptr<Runner> find_runner() {
        const bool is_instance = owner_.options_.is_instance;
        Integers key;
        if (!is_instance) {
            key = {alignment(), device_, context_.green_id};
            for (size_t i = 0; i < parameters_.size(); ++i) {
                if (parameters_[i].kind == ParameterKind::fixed_size) key.push_back(sizes_[i]);
            }
        }
        if (capture_.graph && !is_instance) {
            key.insert(key.end(), {static_cast<int64_t>(capture_.id), reinterpret_cast<intptr_t>(stream_)});
            std::erase_if(owner_.captured_, [](const auto& entry) { return entry.second.expired(); });
            std::shared_ptr<Runner> runner = owner_.captured_[key].lock();
            if (!runner) runner = make_runner();
            owner_.captured_[key] = runner;
            return runner;
        }
        if (const auto found = owner_.runners_.find(key); found != owner_.runners_.end()) return found->second;
        if (std::shared_ptr<Runner> shared = is_instance ? nullptr : communicating_runner(key)) return shared;
        const std::shared_ptr<Runner> made = make_runner();
        // Another thread may have made one meanwhile.
        const auto [entry, is_new] = owner_.runners_.emplace(key, made);
        std::shared_ptr<Runner> runner = entry->second;
        if (is_new) owner_.instance_framework_ = framework_;
        if (runner->device != device_) refuse_other_device(*runner);
        owner_.evict_for(*runner);
        return runner;
    }

    /// The one whose key differs only in its alignment, which comes first, and which may differ from rank to rank.
    std::shared_ptr<Runner> communicating_runner(const Integers& key) const {
        for (const auto& [other, runner] : owner_.runners_) {
            if (!std::equal(key.begin() + 1, key.end(), other.begin() + 1) || !communicates(*runner)) continue;
            if (other[0] <= key[0]) return runner;
            refuse(
                fmt::format("an array is aligned to {0} bytes, and earlier calls to {1}. One rank can't compile a "
                            "graph that uses NCCL again by itself; pass alignment={0} to cgc.jit on every rank",
                            key[0], other[0]));
        }
        return nullptr;
    }

    std::shared_ptr<Runner> make_runner() {
        nb::dict sizes;
        for_each([&](size_t i, const Parameter& parameter, const Argument&) {
            if (parameter.kind != ParameterKind::fixed_size) return;
            if (sizes_[i] == unknown && !parameter.has_default) throw BadArgument("is missing, and no shape gives it");
            if (sizes_[i] != unknown) sizes[parameter.keyword] = sizes_[i];
        });
        const Options& options = owner_.options_;
        // The graph is planned for the multiprocessors of the current context.
        std::optional<gpu::ContextScope> scope;
        if (device_ != cpu) scope.emplace(context_.handle);
        // Nothing may run during a capture.
        Instantiator for_tuning;
        if (!capture_.graph) for_tuning.instantiate = [this](const Program& plan) { return graph_to_time(plan); };
        const auto program = nb::cast<Program>(self_.attr("_program_for")(
            device_, sizes, options.is_instance ? options.alignment : alignment(), std::move(for_tuning)));
        require_owner(program);
        return std::make_shared<Runner>(program, device_, context_, options.check);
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
        Runner runner(program, device_, context_, false);
        set_values(runner);
        bind_arrays(runner);
        tuned_externs_.push_back(provide_externs(runner));
        {
            const nb::gil_scoped_release others;
            const Device& device = runner.graph->device();
            device.synchronize(stream_);
            for (Stream current : current_streams_) device.synchronize(current);
        }
        return std::move(*runner.graph);
    } catch (const BadArgument& error) {
        refuse(fmt::format("'{}' {}", subject_, error.what()));
    }

    void set_values(Runner& runner) {
        Graph& graph = *runner.graph;
        const bool same_sizes = runner.sizes == sizes_;
        if (!same_sizes) runner.sizes.clear();
        for_each([&](size_t i, const Parameter& parameter, const Argument& argument) {
            if (parameter.is_array() || (parameter.is_size() && same_sizes)) return;
            if (parameter.is_size() && sizes_[i] != unknown) {
                set_size(graph, runner.program.parameter(parameter.name), sizes_[i]);
            } else if (argument.value.is_valid()) {
                parameter.set_scalar(graph, argument.value);
            } else if (runner.program.parameter(parameter.name).has_default) {
                graph.unset(parameter.name);
            } else {
                throw BadArgument("is missing");
            }
        });
        if (same_sizes) return;
        runner.shapes.resize(parameters_.size());
        for_each([&](size_t i, const Parameter& parameter, const Argument&) {
            if (parameter.is_array() && !parameter.list_length) runner.shapes[i] = graph.shape(parameter.name);
        });
        runner.sizes = sizes_;
    }

    void set_size(Graph& graph, const cgc::Parameter& size, int64_t value) const {
        const bool is_fixed = size.kind == cgc::Parameter::Kind::fixed_size;
        if (is_fixed ? value == size.size : value <= size.size) return graph.set(size.name, value);
        std::string origin;
        for (size_t i = 0; i < parameters_.size() && origin.empty(); ++i) {
            if (arguments_[i].value.is_valid() && std::ranges::count(parameters_[i].extents, size.name) != 0) {
                origin = fmt::format(" as in the shape of '{}'", parameters_[i].name);
            }
        }
        throw BadArgument(
            fmt::format("is {} {}, and can't be {}{}", is_fixed ? "fixed at" : "at most", size.size, value, origin));
    }

    void bind_arrays(Runner& runner) {
        for_each([&](size_t, const Parameter& parameter, Argument& argument) {
            if (!parameter.list_length) return;
            const size_t length = format::member_count(runner.program.image(), parameter.name);
            if (argument.members.empty()) make_members(parameter, argument, length);
            if (argument.members.size() != length)
                throw BadArgument(fmt::format("must have {} arrays, not {}", length, argument.members.size()));
        });
        for_each_array([&](size_t i, const Parameter& parameter, Given& argument) {
            const std::string_view name = subject_;
            const std::vector<int64_t> own = parameter.list_length ? runner.graph->shape(name) : std::vector<int64_t>();
            const std::vector<int64_t>& extents = parameter.list_length ? own : runner.shapes[i];
            Array& array = argument.array;
            if (!argument.value.is_valid()) {
                const auto [dtype, shape] = parameter.layout(extents, has_complex_);
                argument.value =
                    framework_->python.attr("zeros")(parameter.keyword, shape, dtype, device_, parameter.host);
                argument.is_allocated = true;
                array.locate(argument.value);
                array.finish_reading(stream_);
                parameter.check(array);
            }
            parameter.check_shape(array, extents, may_be_longer(parameter));
            try {
                runner.graph->bind_bytes(name, array.data, array.bytes);
            } catch (const Error& error) {
                if (error.kind() == Error::Kind::machine) throw;
                throw ArgumentError(error.what());
            }
        });
    }

    /// Gives the object that keeps the functions alive.
    nb::object provide_externs(Runner& runner) {
        nb::object externs = self_.attr("_externs");
        const auto version = nb::cast<uint64_t>(externs.attr("version"));
        if (runner.externs_version == version) return externs;
        using Provided = std::vector<std::tuple<std::string, uintptr_t, uintptr_t>>;
        const nb::object provided = externs.attr("addresses")(runner.program, device_ != cpu);
        for (const auto& [name, function, user] : nb::cast<Provided>(provided)) {
            runner.graph->provide_unchecked(name, reinterpret_cast<void (*)()>(function),
                                            reinterpret_cast<void*>(user));
        }
        runner.externs_version = version;
        return externs;
    }

    void launch(Runner& runner) {
        // The library's allocator already orders its own memory against its current stream.
        const bool on_own_stream = !capture_.graph && framework_->has_current_stream() && !current_streams_.empty() &&
                                   current_streams_.front() == stream_;
        boost::container::small_vector<Reference*, 8> used;
        for_each_array([&](size_t, const Parameter& parameter, Given& argument) {
            if (!(argument.is_allocated && on_own_stream && !parameter.host)) used.push_back(&argument.array);
        });
        Reference externs;
        if (!runner.program.image().externs.empty()) {
            externs.array = provide_externs(runner);
            used.push_back(&externs);
        }
        for (Stream current : current_streams_) order_streams(device_, current, stream_);
        runner.launch(stream_, context_, capture_, {used.data(), used.size()});
        if (given_stream_.is_valid()) return;
        for (Stream current : current_streams_) order_streams(device_, stream_, current);
    }

    nb::object outputs() {
        boost::container::small_vector<nb::object, 4> written;
        const auto result = [&](Given& array) -> nb::object {
            if (!array.is_allocated || device_ == cpu || framework_->has_current_stream())
                return std::move(array.value);
            return framework_->python.attr("written_on")(array.value, device_, reinterpret_cast<uintptr_t>(stream_));
        };
        for_each([&](size_t, const Parameter& parameter, Argument& argument) {
            if (parameter.kind != ParameterKind::out) return;
            if (!parameter.list_length) return written.push_back(result(argument));
            nb::list members;
            for (Member& member : argument.members) members.append(result(member));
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
    const std::vector<Parameter>& parameters_;
    nb::handle self_;
    std::string_view subject_;
    boost::container::small_vector<Argument, 8> arguments_;
    nb::object given_stream_;
    nb::object like_;
    std::vector<nb::object> tuned_externs_;  ///< Kept alive, though another thread may provide others.

    const Framework* framework_ = nullptr;
    int device_ = cpu;
    Stream stream_ = nullptr;
    boost::container::small_vector<Stream, 2> current_streams_;  ///< Of the arrays' frameworks, the outputs' first.
    Context context_;
    Capture capture_;
    Integers sizes_;
    uintptr_t address_bits_ = 0;
    bool has_complex_ = false;
};

Dispatcher::Dispatcher(const std::vector<format::DeclaredParameter>& declared, Options options)
    : options_(std::move(options)) {
    for (const auto& parameter : declared) {
        parameters_.emplace_back(parameter, declared);
        const auto fixed = options_.fixed_sizes.find(parameter.name);
        fixed_sizes_.push_back(fixed == options_.fixed_sizes.end() ? unknown : fixed->second);
    }
}

nb::object Dispatcher::call(nb::handle self, nb::handle positional, nb::handle keywords) {
    return Call(*this, self).run(positional, keywords);
}

std::vector<std::shared_ptr<Runner>> Dispatcher::runners() const {
    std::vector<std::shared_ptr<Runner>> all;
    all.reserve(runners_.size());
    for (const auto& [key, runner] : runners_) all.push_back(runner);
    return all;
}

void Dispatcher::evict_for(const Runner& added) {
    const uint64_t most_bytes =
        added.device == cpu ? most_cpu_bytes : added.graph->device().info().memory_bytes / memory_share;
    // Freeing a runner lets other threads in, so this list keeps them until the map is in order.
    auto newest_first = runners();
    std::ranges::sort(newest_first, std::greater(), [](const auto& runner) { return runner->last_use; });
    uint64_t bytes = temporary_bytes(added);
    size_t count = 1;
    for (const auto& runner : newest_first) {
        if (runner.get() == &added || runner->device != added.device) continue;
        if (!runner->is_gone()) {
            bytes += temporary_bytes(*runner);
            if ((++count <= most_runners && bytes <= most_bytes) || communicates(*runner)) continue;
        }
        std::erase_if(runners_, [&](const auto& entry) { return entry.second == runner; });
    }
}

void Dispatcher::synchronize() {
    for (const auto& runner : runners()) {
        const Runner::Turn turn(*runner);
        runner->synchronize();
    }
}

void Dispatcher::reset() {
    for (const auto& runner : runners()) {
        const Runner::Turn turn(*runner);
        runner->reset();
    }
}

void Dispatcher::clear() {
    const auto freed = runners();
    runners_.clear();
}

}  // namespace cgc::python
