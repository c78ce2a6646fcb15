#include "tests/random/stencils/check.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "tests/support/gpus.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/processes.hpp"
#include "tools/cgc/arrays/files.hpp"

namespace cgc::test::random::stencils {
namespace {

// A child process prints the first before each optimisation that its program got, and the second before each thing that
// it tries.
constexpr std::string_view optimised_mark = "has ";
constexpr std::string_view progress_mark = "trying ";

/// The caller's arrays after each launch.
using Results = std::vector<std::map<std::string, arrays::Array>>;

void announce(int level, const char* what) {
    fmt::print("{}-O{}, {}\n", progress_mark, level, what);
    std::fflush(stdout);
}

Results run(const Program& program, const cgc::Program& code, const Device& device) {
    arrays::BoundGraph bound(code, device, true);
    for (const auto& [name, filling] : program.arrays) {
        arrays::Array array = bound.download_whole(name);
        for (size_t at = 0; at < array.value_count(); ++at)
            array.set_value(at, format::Scalar::from_double(array.value_type(), first_value(filling, at)));
        bound.upload(name, array.bytes);
    }
    Results results;
    for (const auto& launch : program.launches) {
        for (const auto& [name, value] : launch) bound.graph().set(name, value);
        bound.graph().launch();
        bound.check_margins();
        results.emplace_back();
        for (const auto& [name, filling] : program.arrays) results.back()[name] = bound.download_whole(name);
    }
    return results;
}

/// The bits of a NaN could rightly differ.
void require_finite(const Results& results) {
    for (const auto& [name, array] : results.back()) {
        for (size_t at = 0; format::is_floating(array.value_type()) && at < array.value_count(); ++at) {
            if (!std::isfinite(array.value(at).as_double())) throw std::runtime_error(name + " is not finite");
        }
    }
}

/// "[3][17]".
std::string subscripts(const arrays::Shape& shape, size_t index) {
    std::string text;
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
        text.insert(0, fmt::format("[{}]", index % shape[axis]));
    return text;
}

void require_equal(const Results& results, const Results& reference) {
    for (size_t launch = 0; launch < reference.size(); ++launch) {
        for (const auto& [name, right] : reference[launch]) {
            const arrays::Array& found = results[launch].at(name);
            std::vector<size_t> wrong;
            for (size_t byte = 0; byte < right.bytes.size(); ++byte) {
                const size_t at = byte / right.type.size;
                if (found.bytes[byte] != right.bytes[byte] && (wrong.empty() || wrong.back() != at))
                    wrong.push_back(at);
            }
            if (wrong.empty()) continue;
            throw std::runtime_error(
                fmt::format("after launch {}, {}{} is {}, not {}; {} of {} values differ, up to {}", launch + 1, name,
                            subscripts(right.shape, wrong[0]), arrays::to_text(found.value(wrong[0])),
                            arrays::to_text(right.value(wrong[0])), wrong.size(), right.value_count(),
                            subscripts(right.shape, wrong.back())));
        }
    }
}

/// Throws at the first fault.
Verdict check(const Family& family, const Program& program, const Settings& settings) {
    const bool gpu = settings.device == "gpu";
    const auto request_for = [&](int level) {
        format::Request request =
            for_device({.path = "random.cg", .text = program.text, .level = level, .fmad = false}, gpu);
        if (!program.gpu.empty()) request.gpu = tiny_gpus().at(program.gpu);
        request.steering.choices = settings.choices;
        return request;
    };
    const auto device = [&](unsigned order) { return gpu ? Device::gpu() : cpu_device({.seed = order}); };
    announce(0, "the reference");
    const std::unique_ptr<format::Workspace> workspace = new_workspace();
    const Results reference = run(program, cgc::Program(workspace->compile(request_for(0)).image), device(0));
    require_finite(reference);

    for (const int level : settings.levels) {
        announce(level, "compiling");
        format::Request request = request_for(level);
        if (settings.nvrtc && level == 2) request.source_only = false;
        format::Compilation compilation = workspace->compile(request);
        for (const std::string& statistic : family.statistics) {
            if (compilation.statistics.contains(statistic)) fmt::print("{}{}\n", optimised_mark, statistic);
        }
        const cgc::Program compiled(std::move(compilation.image));
        announce(level, "running");
        for (unsigned order = 1; order <= settings.runs; ++order)
            require_equal(run(program, compiled, device(order)), reference);
        if (gpu) continue;
        announce(level, "checked");
        if (level == 0) {
            // A warning here, as of a read of something unwritten, is the generator's fault.
            std::string warnings;
            const auto note = [&](const std::string& warning) { warnings += warning; };
            require_equal(run(program, compiled, cpu_device({.check = true, .warn = note})), reference);
            if (!warnings.empty()) throw std::runtime_error(warnings);
            continue;
        }
        // Only -O2 assumes anything that could be asserted.
        request.checked = request.source_only = true;
        const cgc::Program checked = level == 2 ? cgc::Program(workspace->compile(request).image) : compiled;
        require_equal(run(program, checked, checking_cpu_device(settings.runs + 1)), reference);
    }
    return Verdict::passed;
}

/// What `check` printed.
struct Report {
    explicit Report(const std::string& output) {
        std::istringstream lines(output);
        for (std::string line; std::getline(lines, line);) {
            if (line.starts_with(optimised_mark)) {
                optimisations.insert(line.substr(optimised_mark.size()));
            } else if (line.starts_with(progress_mark)) {
                attempt = line.substr(progress_mark.size());
            } else {
                message += line + "\n";
            }
        }
    }

    std::set<std::string> optimisations;
    std::string attempt;
    std::string message;
};

void save_failure(const Family& family, uint64_t seed, const Report& report, const Settings& settings,
                  const std::string& command) {
    const std::string path = fmt::format("{}/{}_{}.cg", settings.folder, family.name, seed);
    std::filesystem::create_directories(settings.folder);
    arrays::write_file(path, as_file_test(family.generate(seed)) + choices_directive(for_seed(settings, seed)));
    fmt::print("FAILED seed {}, with {}: at {}, saved as {}\n{}", seed, report.optimisations, report.attempt, path,
               report.message);
    fmt::print("to repeat: {} --{} --seed {} --count 1 --device {} --levels {} --runs {}{}{}\n", command, family.name,
               seed, settings.device, fmt::join(settings.levels, ","), settings.runs, settings.nvrtc ? " --nvrtc" : "",
               settings.schedules ? " --schedules" : "");
}

}  // namespace

int run_programs(const Family& family, const Settings& settings, const std::string& command) {
    struct Tally {
        size_t programs = 0;
        size_t optimised = 0;
    };
    std::map<std::string, Tally> idioms;
    std::map<std::string, size_t> programs_with;
    size_t failures = 0;
    run_in_processes(
        settings.count, settings.jobs, timeout_seconds,
        [&](size_t index) {
            return check(family, family.generate(settings.seed + index), for_seed(settings, settings.seed + index));
        },
        [&](size_t index, const Outcome& outcome) {
            const Report report(outcome.output);
            for (const std::string& optimisation : report.optimisations) ++programs_with[optimisation];
            for (const std::string& idiom : family.generate(settings.seed + index).idioms) {
                ++idioms[idiom].programs;
                idioms[idiom].optimised += !report.optimisations.empty();
            }
            if (outcome.verdict == Verdict::passed) return;
            ++failures;
            save_failure(family, settings.seed + index, report, settings, command);
        });
    fmt::print("{:>9} {:>9}\n", "optimised", "programs");
    for (const auto& [idiom, tally] : idioms) fmt::print("{:>9} {:>9}  {}\n", tally.optimised, tally.programs, idiom);
    bool has_enough = true;
    for (const std::string& statistic : family.statistics) {
        fmt::print("{} of {} programs had {}\n", programs_with[statistic], settings.count, statistic);
        has_enough &=
            static_cast<double>(programs_with[statistic]) >= settings.least_share * static_cast<double>(settings.count);
    }
    if (!has_enough) fmt::print("FAILED: a share of at least {} must have each\n", settings.least_share);
    fmt::print("{} passed, {} failed, 0 skipped\n", settings.count - failures, failures);
    return failures == 0 && has_enough ? 0 : 1;
}

}  // namespace cgc::test::random::stencils
