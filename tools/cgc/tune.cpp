// `cgc tune`.
#include "runtime/tune/tune.hpp"

#include <fmt/format.h>

#include <cgc/cpu.hpp>
#include <chrono>
#include <filesystem>

#include "tools/cgc/arrays/files.hpp"
#include "tools/cgc/commands.hpp"
#include "tools/cgc/job.hpp"
#include "tools/cgc/json.hpp"
#include "tools/cgc/progress.hpp"

namespace cgc::command {
namespace {

namespace fs = std::filesystem;

/// Throws if it could not be written, so that a long search isn't wasted.
std::string schedule_path(const Options& options, const std::vector<std::string>& sources) {
    const std::string path = options.output.empty()
                                 ? fs::path(options.request.path).filename().replace_extension(".schedule").string()
                                 : options.output;
    std::error_code missing;
    if (fs::is_directory(path, missing))
        throw Error(Error::Kind::program, fmt::format("can't write '{}': it is a folder", path));
    if (!fs::is_directory(fs::absolute(path).parent_path(), missing))
        throw Error(Error::Kind::program, fmt::format("can't write '{}': its folder doesn't exist", path));
    refuse_to_overwrite(path, sources);
    return path;
}

}  // namespace

int tune_command(const Options& options) {
    const auto start = std::chrono::steady_clock::now();
    Job job(options);
    if (job.is_compiled()) throw Error(Error::Kind::usage, "tune compiles each plan, so it needs the .cg file");
    Device device = choose_device(options);
    if (!device.info().is_gpu) {
        fmt::print(stderr, "cgc: a plan that is quick on the CPU device may be slow on a GPU\n");
        device = cpu_device({.seed = options.seed, .prints = false});
    }
    const std::optional<DeviceInfo> gpu = device.info().is_gpu ? std::optional(device.info()) : std::nullopt;

    job.aim_at(device);
    const format::Compilation by_default = job.compile();
    const std::string path = schedule_path(options, by_default.files);
    arrays::BoundGraph data = job.instantiate(Program(by_default.image), device, UnnamedInputs::random);
    const Tuning tuning{.instantiate = [&](const Program& program) { return job.instantiate_on(data, program); },
                        .seconds = options.seconds,
                        .tolerance = options.tolerance,
                        .progress = [](const std::string& line) { print_over_progress(line); }};
    const tune::Tuned tuned = [&] {
        const Progress progress("tuning " + by_default.image.name);
        return tune::tune(job.request(), tuning, gpu, start);
    }();
    fmt::print(stderr, "{}", tuned.warnings);
    if (path == "-") {
        fmt::print("{}", tuned.text());
        return 0;
    }
    arrays::write_file(path, tuned.text());
    fmt::print("{}", options.json ? tuning_json(data.graph(), tuned.findings, path)
                                  : fmt::format("{}\nWrote {}; use it with --schedule.\n", tuned.summary, path));
    return 0;
}

}  // namespace cgc::command
