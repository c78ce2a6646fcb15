// Runs the .cg file tests. docs/testing.md describes them.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <thread>

#include "tests/file_test/checks.hpp"
#include "tests/support/gpus.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/processes.hpp"
#include "tools/cgc/arrays/files.hpp"

namespace cgc::test {
namespace {

namespace fs = std::filesystem;

struct Settings {
    std::string device;
    bool nvrtc = false;
    unsigned orders = 3;
};

/// What a case's directives say about compiling it.
struct Plan {
    format::Request request;
    std::string levels = "012";
    std::string device;
    bool expects_error = false;
};

void apply_option(const std::string& option, format::Request& request) {
    const std::string name = option.substr(0, option.find('='));
    const std::string value = option.substr(std::min(name.size() + 1, option.size()));
    if (option.starts_with("-D")) {
        request.definitions.push_back(option.substr(2));
    } else if (option.starts_with("-I")) {
        request.include_directories.push_back(fs::path(request.path).parent_path() / option.substr(2));
    } else if (name == "--graph") {
        request.graph = value;
    } else if (name == "--fmad") {
        request.fmad = value == "true";
    } else if (name == "--use_fast_math") {
        request.fast_math = true;
    } else if (name == "--align") {
        request.alignment = std::stoi(value);
    } else if (name == "--tile-memory") {
        request.tile_memory = std::stoull(value);
    } else if (name == "--choose") {
        request.steering.choices[value.substr(0, value.find('='))] = std::stoll(value.substr(value.find('=') + 1));
    } else if (name == "--gpu") {
        request.gpu = tiny_gpus().at(value);
    } else if (name == "--after") {
        request.after_pass = value;
    } else if (name == "--arch") {
        request.architectures = split(value, ",");
    } else if (name[0] != '-' && !value.empty()) {
        request.values[name] = value;
    } else {
        throw Failure("unknown option " + option);
    }
}

void add_to_plan(const Directive& directive, Plan& plan) {
    const std::string& word = directive.word;
    if (directive.levels != "012" && !is_shape(directive) && !is_diagnostic(directive) && word != "expect") {
        throw Failure("only expectations can be limited to some levels");
    }
    if (word == "options") {
        for (const std::string& option : split(directive.text, " ")) apply_option(unquote(option), plan.request);
    } else if (word == "levels") {
        std::erase_if(plan.levels, [&](char level) { return directive.text.find(level) == std::string::npos; });
        if (plan.levels.empty()) throw Failure("no level is left");
    } else if (word == "device") {
        plan.device = directive.text;
        if (plan.device != "gpu" && plan.device != "cpu" && plan.device != "none") throw Failure("unknown device");
    } else if (!is_diagnostic(directive) && !is_shape(directive) && !is_step(directive)) {
        throw Failure("unknown directive");
    }
    plan.expects_error |= word == "error";
    if (word != "explain" && word != "ir") return;
    using Report = format::Request::Report;
    const Report report = word == "ir" ? Report::ir : Report::full_explanation;
    const Report earlier = std::exchange(plan.request.report, report);
    if (earlier != Report::none && earlier != report) throw Failure("'ir' and 'explain' need a case each");
}

Program with_assertions(format::Request request, format::Workspace& workspace) {
    request.checked = request.source_only = true;
    return Program(workspace.compile(request).image);
}

void check_level(const Case& test, const Plan& plan, int level, const Settings& settings, History& history,
                 format::Workspace& workspace) {
    std::vector<Directive> directives = test.directives;
    std::erase_if(directives, [&](const Directive& directive) { return !directive.applies_at(level); });
    const bool runs = plan.device.empty() || plan.device == settings.device;
    const bool gpu = runs && settings.device == "gpu";
    format::Request request = for_device(plan.request, gpu);
    request.level = level;
    if (settings.nvrtc && level == plan.levels.back() - '0') request.source_only = false;

    format::Compilation compilation;
    try {
        compilation = workspace.compile(request);
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::machine) throw;
        return check_diagnostics(directives, request.path, error.what(), true);
    }
    check_diagnostics(directives, request.path, compilation.warnings, false);
    for (const Directive& directive : directives) {
        if (is_shape(directive)) blame(directive, [&] { check_shape(directive, compilation); });
    }
    // Through the bytes of a .cgb file, so that every test also tries the writer and the reader.
    const std::string bytes = format::serialize(compilation.image);
    const Program program = Program::from_bytes(bytes.data(), bytes.size());
    for (unsigned order = 0; runs && order < (gpu ? 1 : settings.orders); ++order) {
        const Device device = gpu          ? Device::gpu()
                              : order == 0 ? checking_cpu_device(order)
                                           : cpu_device({.seed = order});
        const bool asserts = !gpu && order == 0 && level == 2;
        run_steps(test.directives, level, asserts ? with_assertions(request, workspace) : program, device, history);
    }
}

Verdict check_case(const std::string& path, const Case& test, const Settings& settings) {
    Plan plan{{.path = path}};
    for (const Directive& directive : test.directives) blame(directive, [&] { add_to_plan(directive, plan); });
    for (const Directive& directive : test.directives) {
        const bool unreachable = directive.levels.find_first_of(plan.levels) == std::string::npos ||
                                 (is_step(directive) && plan.device == "none") ||
                                 (plan.expects_error && (is_step(directive) || is_shape(directive)));
        if (unreachable)
            throw Failure(fmt::format("line {}: '{}' would never be checked", directive.line, directive.word));
    }
    if (plan.expects_error) plan.levels = plan.levels.back();

    History history;
    const std::unique_ptr<format::Workspace> workspace = new_workspace();
    for (const char level : plan.levels) {
        try {
            check_level(test, plan, level - '0', settings, history, *workspace);
        } catch (const std::exception& error) {
            throw Failure(fmt::format("at -O{}: {}", level, error.what()));
        }
    }
    const bool elsewhere = !plan.device.empty() && plan.device != "none" && plan.device != settings.device;
    if (elsewhere) fmt::print("compiled, but it runs only on the {}\n", plan.device);
    return elsewhere ? Verdict::skipped : Verdict::passed;
}

std::vector<std::pair<std::string, Case>> find_tests(const std::vector<std::string>& paths) {
    std::set<std::string> files;
    for (const std::string& path : paths) {
        if (!fs::is_directory(path)) {
            files.insert(path);
            continue;
        }
        for (const fs::path& file : fs::recursive_directory_iterator(path)) {
            if (file.extension() == ".cg") files.insert(file);
        }
    }
    std::vector<std::pair<std::string, Case>> tests;
    for (const std::string& file : files) {
        for (Case& test : read_cases(arrays::read_file(file))) tests.emplace_back(file, std::move(test));
    }
    return tests;
}

}  // namespace
}  // namespace cgc::test

int main(int argc, char** argv) try {
    using namespace cgc::test;
    std::vector<std::string> paths = {"tests/cg"};
    Settings settings;
    unsigned jobs = std::thread::hardware_concurrency();
    unsigned timeout = 300;
    CLI::App app("Runs the .cg file tests.");
    app.add_option("paths", paths, "Files and folders; by default tests/cg");
    app.add_option("-j", jobs, "Tests to run at once")->check(CLI::PositiveNumber);
    app.add_option("--device", settings.device, "By default the GPU, if there is one")
        ->check(CLI::IsMember({"gpu", "cpu"}));
    app.add_flag("--nvrtc", settings.nvrtc, "Compile the highest level with NVRTC, even for the CPU device");
    app.add_option("--orders", settings.orders, "Random orders to try on the CPU device")->check(CLI::PositiveNumber);
    app.add_option("--timeout", timeout, "Seconds that a test may take");
    CLI11_PARSE(app, argc, argv);

    settings.device = resolve_device(settings.device);
    const auto tests = find_tests(paths);
    fmt::print("{} tests on the {}\n", tests.size(), settings.device);
    std::map<Verdict, int> counts;
    run_in_processes(
        tests.size(), jobs, timeout,
        [&](size_t index) { return check_case(tests[index].first, tests[index].second, settings); },
        [&](size_t index, const Outcome& outcome) {
            ++counts[outcome.verdict];
            if (outcome.verdict == Verdict::passed) return;
            const auto& [path, test] = tests[index];
            fmt::print("{} {}{}: {}", outcome.verdict == Verdict::failed ? "FAILED" : "skipped", path,
                       test.name.empty() ? "" : " (" + test.name + ")", outcome.output);
        });
    fmt::print("{} passed, {} failed, {} skipped\n", counts[Verdict::passed], counts[Verdict::failed],
               counts[Verdict::skipped]);
    return counts[Verdict::failed] == 0 && !tests.empty() ? 0 : 1;
} catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
}
