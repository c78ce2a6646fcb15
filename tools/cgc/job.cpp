#include "tools/cgc/job.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cgc/cpu.hpp>
#include <charconv>
#include <filesystem>

#include "compiler/gpus.hpp"
#include "compiler/signature/function_graph.hpp"
#include "runtime/gpu/target.hpp"
#include "runtime/jit/cache.hpp"
#include "runtime/libraries/catalogue.hpp"
#include "runtime/tune/scheduled.hpp"
#include "tools/cgc/arrays/files.hpp"
#include "tools/cgc/json.hpp"
#include "tools/cgc/progress.hpp"

namespace cgc::command {
namespace {

namespace fs = std::filesystem;
using format::DeclaredParameter;
using format::ParameterKind;

[[noreturn]] void bad_usage(const std::string& message) { throw Error(Error::Kind::usage, message); }

template <class T>
std::optional<T> parse_number(std::string_view text) {
    if (text.starts_with('+')) text.remove_prefix(1);
    T value{};
    const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
    const std::string_view rest = text.substr(end - text.data());
    const bool whole = fault == std::errc() && (rest.empty() || (std::is_floating_point_v<T> && rest == "f"));
    return whole ? std::optional(value) : std::nullopt;
}

bool is_generated(const std::string& value) { return value == "random" || value == "zeros"; }

/// For a .cgb file. The compiler takes the values of a .cg file.
void set_value(Graph& graph, const std::string& name, const std::string& text) {
    const Parameter& parameter = graph.program().parameter(name);
    if (parameter.kind == Parameter::Kind::fixed_size) {
        if (parse_number<int64_t>(text) == parameter.size) return;
        throw Error(Error::Kind::program,
                    fmt::format("{}={}: the graph was compiled with {}={}", name, text, name, parameter.size));
    }
    if (text == "true" || text == "false") return graph.set(name, text == "true");
    if (const auto value = parse_number<int64_t>(text)) return graph.set(name, *value);
    if (const auto value = parse_number<uint64_t>(text)) return graph.set(name, *value);
    if (const auto value = parse_number<double>(text)) return graph.set(name, *value);
    bad_usage(fmt::format("{}={}: expected a number", name, text));
}

void provide_externs(Graph& graph, const std::vector<std::string>& paths) {
    std::vector<void*> libraries;
    for (const std::string& path : paths) {
        // Never closed: the graph calls into it for as long as the command runs.
        libraries.push_back(dlopen((fs::exists(path) ? fs::absolute(path).string() : path).c_str(), RTLD_NOW));
        if (!libraries.back()) throw Error(Error::Kind::program, fmt::format("--link: {}", dlerror()));
    }
    for (const format::Extern& wanted : graph.program().image().externs) {
        std::vector<std::string> symbols;
        if (!graph.device().info().is_gpu) symbols.push_back(wanted.name + "_cpu");
        if (graph.device().info().is_gpu || wanted.host) symbols.push_back(wanted.name);
        void* function = nullptr;
        for (const std::string& symbol : symbols) {
            for (void* library : libraries) function = function ? function : dlsym(library, symbol.c_str());
        }
        if (!function && cgc::libraries::catalogue().find(wanted)) continue;
        if (!function) {
            throw Error(Error::Kind::program,
                        fmt::format("the extern '{}' needs --link with a library that has extern \"C\" {}", wanted.name,
                                    fmt::join(symbols, " or ")));
        }
        graph.provide_unchecked(wanted.name, reinterpret_cast<void (*)()>(function));
    }
}

}  // namespace

Device choose_device(const Options& options) {
    const std::string& name = options.device;
    if (name == "gpu" || (name.empty() && Device::find_gpu())) return Device::gpu();
    if (name.starts_with("gpu:")) {
        if (const auto index = parse_number<int>(name.substr(4))) return Device::gpu(*index);
    }
    if (!name.empty() && name != "cpu") bad_usage(fmt::format("--device takes gpu, gpu:N or cpu, not '{}'", name));
    if (name.empty()) fmt::print(stderr, "cgc: there is no GPU, so this runs on the CPU\n");
    return cpu_device({.seed = options.seed});
}

void refuse_to_overwrite(const std::string& path, const std::vector<std::string>& sources) {
    for (const std::string& file : sources) {
        std::error_code missing;
        if (fs::equivalent(file, path, missing))
            bad_usage(fmt::format("'{}' is a source file of the graph, and wasn't overwritten", path));
    }
}

Job::Job(const Options& options) : options_(options), request_(options.request), schedule_(options.schedule) {
    if (arrays::extension_of(request_.path) == ".cgb") loaded_ = Program::load(request_.path);
    if (loaded_ && options.is_steered())
        bad_usage(fmt::format("{} has its plan already; a schedule or a choice needs the .cg file", request_.path));
    if (!options.gpu_file.empty())
        request_.gpu = parse_gpu_description(arrays::read_file(options.gpu_file), options.gpu_file);
    // Numbers go straight to the compiler, which saves reading the file twice.
    if (!loaded_ && std::ranges::all_of(options.values, [](const auto& pair) {
            return parse_number<double>(pair.second).has_value();
        })) {
        request_.values = options.values;
        return;
    }
    const Progress progress("reading " + request_.path);
    // A function may take only certain sizes, and have no signature without them.
    format::Request described = request_;
    described.values = options.values;
    const std::vector<DeclaredParameter> signature =
        loaded_ ? signature_of(loaded_->image()) : cache::declared_parameters(described);
    sort_values(signature);
    infer_sizes(signature);
}

void Job::sort_values(const std::vector<DeclaredParameter>& signature) {
    for (const auto& [name, value] : options_.values) {
        const auto parameter = std::ranges::find(signature, format::declared_name(name), &DeclaredParameter::name);
        if (parameter == signature.end() || (parameter->name != name && !parameter->list_length)) {
            std::vector<std::string> names(signature.size());
            std::ranges::transform(signature, names.begin(), &DeclaredParameter::name);
            bad_usage(fmt::format("the graph has no parameter '{}'; it takes ({})", name, fmt::join(names, ", ")));
        }
        if (!arrays::is_array(parameter->kind)) {
            // To the compiler, 1,000 would be C++'s comma operator.
            if (value.find(',') < value.find_first_of("({")) {
                bad_usage(fmt::format("{}={}: write numbers without commas, as in 1000 or 0.5", name, value));
            }
            request_.values[name] = value;
        } else if (is_generated(value)) {
            continue;
        } else if (parameter->name == name && parameter->list_length) {
            bad_usage(
                fmt::format("'{0}' is a list: give '{0}[0]={1}' and so on, {0}=random or {0}=zeros", name, value));
        } else if (parameter->kind == ParameterKind::out) {
            output_files_[name] = value;
        } else {
            arrays::ArrayFile file(name, value, parameter->type);
            // A function's pointer doesn't say what its rows are.
            if (cgc::signature::names_cuda_file(request_) && parameter->extents.size() == 1) file.flatten();
            input_files_.emplace(name, std::move(file));
        }
    }
}

void Job::infer_sizes(const std::vector<DeclaredParameter>& signature) {
    for (const DeclaredParameter& array : signature) {
        for (const auto& [name, file] : input_files_) {
            if (format::declared_name(name) != array.name) continue;
            std::vector<std::optional<int64_t>> known;
            known.reserve(array.extents.size());
            for (const std::string& size : array.extents) {
                known.push_back(request_.values.contains(size) ? parse_number<int64_t>(request_.values[size])
                                                               : std::nullopt);
            }
            const std::optional<arrays::Shape> shape = file.shape(known);
            for (size_t dimension = 0; shape && dimension < shape->size(); ++dimension) {
                const std::string& size = array.extents[dimension];
                if (!size.empty()) request_.values.emplace(size, fmt::to_string((*shape)[dimension]));
            }
        }
    }
}

format::Compilation Job::compile() {
    if (loaded_) return {loaded_->image()};
    format::Request request = request_;
    if (request.architectures.empty()) {
        if (const auto device = Device::find_gpu()) gpu::target(request, *device);
    }
    auto [compilation, warning] = [&] {
        const Progress progress("compiling " + request.path);
        return tune::compile_with_file(request, schedule_);
    }();
    if (!options_.gpu_file.empty()) compilation.files.push_back(options_.gpu_file);
    for (const std::string& text : {compilation.warnings, warning}) {
        if (printed_warnings_.insert(text).second) fmt::print(stderr, "{}", text);
    }
    return std::move(compilation);
}

void Job::aim_at(const Device& device) {
    request_.source_only = !device.info().is_gpu;
    if (device.info().is_gpu) gpu::target(request_, device.info());
}

Program Job::program_for(const Device& device) {
    if (loaded_) return *loaded_;
    aim_at(device);
    return Program(compile().image);
}

std::optional<arrays::Array> Job::first_contents(arrays::BoundGraph& graph, const format::Parameter& array,
                                                 UnnamedInputs unnamed) {
    const arrays::Shape shape = graph.graph().shape(array.name);
    if (auto file = input_files_.extract(array.name)) return std::move(file.mapped()).take(shape);
    auto value = options_.values.find(array.name);
    if (value == options_.values.end()) value = options_.values.find(std::string(format::declared_name(array.name)));
    const bool named = value != options_.values.end();
    if (array.kind == ParameterKind::out && !(named && value->second == "random")) return std::nullopt;
    if (named && value->second == "zeros") return arrays::Array::zeros(array.type, shape);
    if (!named && unnamed == UnnamedInputs::refused) {
        bad_usage(fmt::format("the input '{0}' needs contents: give {0}=FILE, {1}=random or {1}=zeros", array.name,
                              format::declared_name(array.name)));
    }
    return arrays::Array::random(array.type, shape, options_.seed << 16 | (&array - graph.parameters().data()));
}

arrays::BoundGraph Job::instantiate(const Program& program, const Device& device, UnnamedInputs unnamed) {
    const Progress progress("loading " + program.name());
    arrays::BoundGraph graph(program, device);
    for (const auto& [name, value] : options_.values) {
        const std::string_view list = format::declared_name(name);
        if (list == name || std::ranges::count(program.parameters(), name, &Parameter::name) != 0) continue;
        bad_usage(fmt::format("the graph has no parameter '{}'; the list '{}' has {} arrays", name, list,
                              format::member_count(program.image(), list)));
    }
    if (loaded_) {
        for (const auto& [name, value] : request_.values) set_value(graph.graph(), name, value);
    }
    for (const format::Parameter& array : graph.parameters()) {
        if (!arrays::is_array(array.kind)) continue;
        if (!contents_.contains(array.name)) {
            std::optional<arrays::Array> contents = first_contents(graph, array, unnamed);
            if (!contents) continue;
            contents_[array.name] = std::move(*contents);
        }
        graph.upload(array.name, contents_[array.name].bytes);
    }
    provide_externs(graph.graph(), options_.libraries);
    return graph;
}

Graph Job::instantiate_on(arrays::BoundGraph& data, const Program& program) const {
    Graph graph(program, data.graph().device());
    for (const Parameter& array : program.parameters()) {
        if (array.is_array()) graph.bind_pointer(array.name, data.graph().address(array.name));
    }
    provide_externs(graph, options_.libraries);
    return graph;
}

void Job::restore(arrays::BoundGraph& graph) const {
    for (const auto& [name, contents] : contents_) {
        if (graph.parameter(name).kind == ParameterKind::inout) graph.upload(name, contents.bytes);
    }
}

std::vector<std::string> Job::output_paths(const std::string& name) const {
    std::vector<std::string> paths;
    if (output_files_.contains(name)) paths.push_back(output_files_.at(name));
    if (!options_.output.empty()) paths.push_back(fs::path(options_.output) / (name + ".npy"));
    return paths;
}

void Job::prepare_outputs(arrays::BoundGraph& graph) const {
    std::error_code fault;
    if (!options_.output.empty()) fs::create_directories(options_.output, fault);
    if (fault) {
        throw Error(Error::Kind::program,
                    fmt::format("can't make the folder '{}': {}", options_.output, fault.message()));
    }
    std::map<fs::path, std::string> writers;
    for (const format::Parameter& array : graph.parameters()) {
        if (!arrays::is_output(array.kind)) continue;
        for (const std::string& path : output_paths(array.name)) {
            arrays::check_can_save(array.name, path, array.type, graph.graph().shape(array.name));
            const fs::path place = fs::weakly_canonical(fs::absolute(path), fault);
            if (!fs::is_directory(place.parent_path(), fault)) {
                throw Error(Error::Kind::program, fmt::format("can't write '{}': its folder doesn't exist", path));
            }
            const std::string& writer = writers.emplace(place, array.name).first->second;
            if (writer != array.name)
                bad_usage(fmt::format("'{}' and '{}' would both be written to {}", writer, array.name, path));
        }
    }
}

void Job::deliver_outputs(arrays::BoundGraph& graph) const {
    std::vector<Output> outputs;
    for (const format::Parameter& array : graph.parameters()) {
        if (arrays::is_output(array.kind))
            outputs.push_back({array.name, graph.download(array.name), output_paths(array.name)});
    }
    for (const auto& [name, array, paths] : outputs) {
        for (const std::string& path : paths) arrays::save(name, path, array);
        if (options_.json) continue;
        fmt::print("{}: {}{}{}\n", name, arrays::summary(array), paths.empty() ? "" : "  -> ", fmt::join(paths, ", "));
    }
    if (options_.json) fmt::print("{}", outputs_json(graph.graph(), outputs));
}

}  // namespace cgc::command
