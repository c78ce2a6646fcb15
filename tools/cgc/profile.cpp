// `cgc profile`.
#include <fmt/format.h>

#include <cgc/profiler.hpp>
#include <filesystem>

#include "tools/cgc/arrays/files.hpp"
#include "tools/cgc/commands.hpp"
#include "tools/cgc/job.hpp"
#include "tools/cgc/progress.hpp"

namespace cgc::command {
namespace {

struct Output {
    std::string path;
    std::string (Profile::*format)() const;
};

/// -o names one file, whose ending gives its format, or a folder for all of them.
std::vector<Output> plan_outputs(const std::string& output) {
    if (output.empty()) return {};
    if (output.ends_with("trace.json")) return {{output, &Profile::trace}};
    if (output.ends_with(".json")) return {{output, &Profile::json}};
    if (output.ends_with(".csv")) return {{output, &Profile::csv}};
    if (output.ends_with(".html")) return {{output, &Profile::html}};
    std::error_code error;
    std::filesystem::create_directories(output, error);
    if (error)
        throw Error(Error::Kind::program, fmt::format("can't make the folder '{}': {}", output, error.message()));
    return {{output + "/profile.json", &Profile::json},
            {output + "/profile.csv", &Profile::csv},
            {output + "/trace.json", &Profile::trace},
            {output + "/report.html", &Profile::html}};
}

}  // namespace

int profile_command(const Options& options) {
    if (options.device == "cpu")
        throw Error(Error::Kind::usage, "cgc profile measures a GPU; it can't use --device cpu");
    Job job(options);
    Profiler profiler;
    const Device device = choose_device(options);
    arrays::BoundGraph graph = job.instantiate(job.program_for(device), device, UnnamedInputs::random);
    const std::vector<Output> outputs = plan_outputs(options.output);
    const Profile profile = [&] {
        const Progress progress("profiling " + graph.graph().program().name());
        ProfileOptions settings{.counters = options.counters};
        settings.launches = options.launches.value_or(settings.launches);
        return profiler.profile(graph.graph(), settings);
    }();
    for (const Output& output : outputs) arrays::write_file(output.path, (profile.*output.format)());
    fmt::print("{}", options.json ? profile.json() : profile.table());
    return 0;
}

}  // namespace cgc::command
