#include "tools/cgc/options.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cgc/error.hpp>
#include <charconv>
#include <sstream>

#include "compiler/signature/function_graph.hpp"
#include "tools/cgc/arrays/files.hpp"

namespace cgc::command {
namespace {

[[noreturn]] void bad_usage(const std::string& message) { throw Error(Error::Kind::usage, message); }

/// CLI11 would read nvcc's and GCC's `-lineinfo` as the flags `-l`, `-i`…
void double_the_dash(std::string& argument) {
    const std::string name = argument.substr(0, argument.find('='));
    for (const char* option : {"-MF", "-lineinfo", "-arch", "-fmad", "-use_fast_math"}) {
        if (name == option) argument.insert(0, "-");
    }
}

/// Puts the lines of each options file in its place, so that the order of options is kept.
std::vector<std::string> with_options_files(const std::vector<std::string>& given) {
    const std::string option = "--options-file";
    std::vector<std::string> arguments;
    for (size_t i = 0; i < given.size(); ++i) {
        const bool is_joined = given[i].starts_with(option + "=");
        if (!is_joined && (given[i] != option || i + 1 == given.size())) {
            arguments.push_back(given[i]);
            continue;
        }
        std::istringstream lines(arrays::read_file(is_joined ? given[i].substr(option.size() + 1) : given[++i]));
        for (std::string line; std::getline(lines, line);) {
            if (line.ends_with('\r')) line.pop_back();
            if (line.starts_with(option)) bad_usage("an options file can't name another");
            if (!line.empty()) arguments.push_back(line);
        }
    }
    return arguments;
}

void add_compiler_options(CLI::App& app, Options& options) {
    format::Request& request = options.request;
    const auto compiling = [](CLI::Option* option) { return option->group("Compiling")->allow_extra_args(false); };
    if (options.command->takes & takes_level) {
        compiling(
            app.add_option("-O", request.level,
                           fmt::format("0: chained; 1: exact edges, shared temporaries; 2: everything. {} by default",
                                       request.level)))
            ->check(CLI::Range(0, 2).description(""))
            ->type_name("LEVEL")
            ->take_last();
    }
    compiling(app.add_option("-I", request.include_directories, "Search a folder for imports and includes"))
        ->type_name("DIR");
    compiling(app.add_option("-D", request.definitions, "Define a macro"))->type_name("NAME[=VALUE]");
    compiling(app.add_option("--options-file", "Read more arguments from a file, one on each line"))->type_name("FILE");
    compiling(app.add_option("--graph", request.graph, "The graph to compile, where there are several"))
        ->type_name("NAME");
    compiling(app.add_option("--function", request.graph, "The host function to compile, of a .cu file"))
        ->excludes("--graph")
        ->type_name("NAME");
    compiling(
        app.add_option("--arch", request.architectures,
                       "Also sm_90a, sm_100f, compute_75 or native. By default the GPU present, else sm_90 and PTX"))
        ->delimiter(',')
        ->type_name("sm_80,sm_90");
    compiling(app.add_option("--gpu", options.gpu_file, "Describes the card to optimise for"))->type_name("FILE.json");
    compiling(app.add_option("--align", request.alignment, "The alignment that arrays must have; 16 by default"))
        ->type_name("BYTES");
    compiling(app.add_option("--tile-memory", request.tile_memory,
                             "The most memory for second copies of a stencil's arrays, such as 512MiB"))
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("BYTES");
    compiling(app.add_option("--fmad", request.fmad, "Whether to contract multiplies and adds; true by default"))
        ->type_name("true|false");
    compiling(app.add_flag("--use_fast_math", request.fast_math, "As for nvcc"));
    compiling(app.add_flag("--lineinfo", request.line_info, "Line numbers for profilers; also -lineinfo"));
}

void add_schedule_options(CLI::App& app, Options& options) {
    format::Choices& choices = options.request.steering.choices;
    const auto choose = [&choices](const std::vector<std::string>& words) {
        for (const std::string& word : words) {
            const size_t equals = std::min(word.find('='), word.size() - 1);
            const char* last = word.data() + word.size();
            const auto [end, fault] =
                std::from_chars(word.data() + (equals + 1), last, choices[word.substr(0, equals)]);
            if (fault != std::errc() || end != last)
                bad_usage(fmt::format("--choose takes NAME=INTEGER, not '{}'", word));
        }
    };
    const auto skip = [&choices](const std::vector<std::string>& passes) {
        for (const std::string& pass : passes) choices[pass] = 0;
    };
    const auto listing = [&](const char* name, const auto& action, const char* meaning) {
        return app.add_option_function<std::vector<std::string>>(name, action, meaning)
            ->group("Compiling")
            ->allow_extra_args(false)
            ->delimiter(',');
    };
    app.add_option("--schedule", options.schedule, "At -O2, take the plan that cgc tune chose")
        ->group("Compiling")
        ->type_name("FILE");
    listing("--choose", choose, "Make one of a schedule's choices by hand")->type_name("NAME=N");
    listing("--skip", skip, "Leave out an optional pass")->type_name("PASS");
}

void add_command_options(CLI::App& app, Options& options) {
    const unsigned takes = options.command->takes;
    const bool launches = (takes & takes_launches) == takes_launches;
    if (takes & takes_output) {
        app.add_option("-o,--output", options.output,
                       launches ? "A folder to write the results into" : "The file to write")
            ->type_name(launches ? "DIR" : "FILE");
    }
    if (takes & takes_emit) {
        app.add_option("--emit", options.emit, "What to produce; text goes to standard output without -o")
            ->check(CLI::IsMember({"cgb", "header", "cuda", "json", "dot", "ir"}).description(""))
            ->type_name("cgb|header|cuda|json|dot|ir");
        app.add_option("--after", options.request.after_pass,
                       "The pass after which to print the IR; by default the last")
            ->type_name("PASS");
        app.add_option("--class", options.class_name, "The header's class; by default the graph's name")
            ->type_name("NAME");
        app.add_option("--MF", options.depfile, "Write the files that were read as a Make rule; also -MF")
            ->type_name("FILE");
    }
    if (takes & takes_device) {
        app.add_option("--device", options.device, "By default the GPU if there is one")->type_name("gpu|gpu:N|cpu");
    }
    if (launches) {
        app.add_option("--launches", options.launches, "How many times to launch the graph")
            ->check(CLI::Range(1, INT_MAX).description(""))
            ->type_name("N");
    }
    if (takes & takes_data) {
        app.add_option("--link", options.libraries, "Find externs in a library")
            ->allow_extra_args(false)
            ->type_name("LIB.so");
        app.add_option("--seed", options.seed, "Of random arrays, and of the CPU device's order")->type_name("N");
    }
    if (takes & takes_tolerance) {
        app.add_option("--tolerance", options.tolerance, "How far floating-point results may differ; 1e-4 by default")
            ->type_name("X");
    }
    if (takes & takes_seconds) {
        app.add_option("--seconds", options.seconds, "The time for compiling and timing together; 60 by default")
            ->check(CLI::Range(1e-3, 1e7).description(""))
            ->type_name("S");
    }
    if (takes & takes_counters) app.add_flag("--counters", options.counters, "Read hardware counters too");
    if (takes & takes_stepwise) {
        app.add_flag("--stepwise", options.stepwise,
                     "Run one node at a time, with no CUDA graph, as for Nsight Compute");
    }
    if (takes & takes_full) app.add_flag("--full", options.full, "Describe every node, even of a large graph");
    if (takes & takes_json) app.add_flag("--json", options.json, "Print JSON");
}

bool is_assignment(const std::string& word) {
    const size_t equals = word.find('=');
    return equals != 0 && equals != std::string::npos && word.find_first_of("/.- ") > equals;
}

void sort_words(const std::vector<std::string>& words, Options& options) {
    std::string& path = options.request.path;
    for (const std::string& word : words) {
        if (!is_assignment(word)) {
            if (!path.empty()) {
                bad_usage(path.find_first_of("./") == std::string::npos
                              ? fmt::format("there is no command '{}'; see cgc --help", path)
                              : fmt::format("expected NAME=VALUE, without spaces, but found '{}'", word));
            }
            path = word;
            continue;
        }
        const std::string name = word.substr(0, word.find('='));
        if (word.size() == name.size() + 1) bad_usage(fmt::format("'{}' has no value after its '='", name));
        if (!options.values.emplace(name, word.substr(name.size() + 1)).second) {
            bad_usage(fmt::format("'{}' is given twice", name));
        }
    }
    if (path.empty()) bad_usage("no file was given; see cgc --help");
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments, const std::vector<Command>& commands) {
    Options options{&commands.front()};
    std::string name = "cgc";
    std::string listing = "Commands, each with a --help of its own:\n";
    for (const Command& command : commands) {
        listing += fmt::format("  cgc {:<9}{}\n", command.name, command.summary);
        if (arguments.empty() || arguments.front() != command.name) continue;
        options.command = &command;
        name = fmt::format("cgc {}", command.name);
    }
    if (name != "cgc") arguments.erase(arguments.begin());
    options.request.level = options.command->default_level;

    CLI::App app(options.command->summary, name);
    if (name == "cgc") app.footer(listing);
    app.set_version_flag("--version", "cgc " CGC_VERSION);
    std::vector<std::string> words;
    app.add_option("ARGUMENT", words,
                   "The file, and NAME=VALUE for sizes, scalars and arrays.\n"
                   "An array takes a .npy, .bin or image file, 'random' or 'zeros'.")
        ->type_name("");
    add_command_options(app, options);
    add_compiler_options(app, options);
    if (!(options.command->takes & takes_seconds)) add_schedule_options(app, options);

    arguments = with_options_files(arguments);
    std::ranges::for_each(arguments, double_the_dash);
    std::ranges::reverse(arguments);
    try {
        app.parse(arguments);
    } catch (const CLI::Success& request) {
        app.exit(request);
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        bad_usage(fmt::format("{}; see {} --help", error.what(), name));
    }
    sort_words(words, options);
    if (app.count("--function") != 0 && !signature::names_cuda_file(options.request))
        bad_usage(fmt::format("--function needs a CUDA source file, not '{}'; a .cg file takes --graph",
                              options.request.path));
    if ((options.command->takes & takes_level) && app.count("-O") == 0 && options.is_steered())
        options.request.level = 2;

    const uint32_t alignment = options.request.alignment;
    if (alignment == 0 || (alignment & (alignment - 1)) != 0 || alignment > 256) {
        bad_usage("--align takes a power of two, up to 256");
    }
    options.request.colour = isatty(STDERR_FILENO) && !std::getenv("NO_COLOR");
    return options;
}

}  // namespace cgc::command
