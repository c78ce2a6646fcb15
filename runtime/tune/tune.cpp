#include "runtime/tune/tune.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/gpu/target.hpp"
#include "runtime/jit/cache.hpp"
#include "runtime/jit/digest.hpp"
#include "runtime/store/store.hpp"
#include "runtime/tune/rig.hpp"

namespace cgc::tune {
namespace {

/// Each takes some hundreds of megabytes.
constexpr unsigned most_jobs = 8;

/// Only the variant that will run is compiled: the newest that isn't too new.
format::Request for_one_architecture(const format::Request& given, const std::optional<DeviceInfo>& device) {
    format::Request request = cache::for_these_gpus(given);
    std::vector<std::string>& names = request.architectures;
    if (device && !names.empty()) {
        names = {std::ranges::max(names, {}, [&](const std::string& name) {
            return gpu::number_in(name) <= device->architecture ? gpu::number_in(name) : 0;
        })};
    }
    if (device) gpu::target(request, *device);
    names.resize(1, "90");
    return request;
}

std::string plan_name(const format::Choices& choices) {
    if (choices.contains("level")) return fmt::format("-O{}", choices.at("level"));
    return choices.empty() ? "the default plan" : assignments(choices);
}

std::string trial_line(const Trial& trial, double spent, double seconds) {
    const std::string start = fmt::format("[{:3.0f} s of {:g}]", spent, seconds), name = plan_name(trial.choices);
    if (!trial.refusal.empty())
        return fmt::format("{} {:>13}  {}: {}", start, "refused", name, one_line(trial.refusal));
    return fmt::format("{} {:10.2f} us  {}{}", start, trial.microseconds, name, trial.leads ? "  (best so far)" : "");
}

std::string summary_of(const Findings& findings, const DeviceInfo& device) {
    const Trial& best = findings.trials[findings.best];
    std::string text =
        fmt::format("On {}, {} takes {:.2f} us", device.name, plan_name(best.choices), best.microseconds);
    for (const Trial* other : {&findings.by_default(), &findings.unoptimised()}) {
        if (other == &best || !other->refusal.empty()) continue;
        text += fmt::format("; {} takes {:.2f} times as long", plan_name(other->choices),
                            other->microseconds / best.microseconds);
    }
    return fmt::format("{}.\n{} plans were tried, {}.", text, findings.trials.size(),
                       findings.is_complete ? "and no single change was left" : "until the time ran out");
}

std::string warning(const format::Request& request, std::string_view text) {
    return fmt::format("{}: warning: {}\n", request.path, text);
}

/// The same whether the request is for running or for a report.
std::string entry_name(format::Request request, const Tuning& tuning, const std::optional<DeviceInfo>& gpu) {
    request.source_only = request.colour = request.checked = false;
    request.report = format::Request::Report::none;
    return cache::digest(fmt::format("schedule {} {} {} {} {}", cache::name_of(request), tuning.seconds,
                                     tuning.tolerance, gpu ? gpu->name : "", gpu ? gpu->multiprocessors : 0));
}

std::optional<format::Compilation> compile_to_text(const format::Request& request,
                                                   const std::optional<std::string>& text) {
    try {
        if (text) return compile_to_schedule(request, read_schedule(*text));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an imported file has changed, so it is tuned again
    }
    return std::nullopt;
}

/// Gives a warning if it fails.
std::string save(const std::string& path, const std::string& text) {
    const std::string draft = fmt::format("{}.{}.tmp", path, getpid());
    std::ofstream file(draft, std::ios::binary);
    file << text;
    file.close();
    if (file && std::rename(draft.c_str(), path.c_str()) == 0) return "";
    std::remove(draft.c_str());
    return fmt::format("{}: warning: the schedule can't be written\n", path);
}

}  // namespace

Tuned tune(format::Request request, const Tuning& tuning, const std::optional<DeviceInfo>& gpu,
           std::chrono::steady_clock::time_point start) {
    if (!(tuning.seconds > 0)) throw Error(Error::Kind::usage, "the time for tuning must be more than 0 seconds");
    if (!(tuning.tolerance >= 0)) throw Error(Error::Kind::usage, "the tolerance must be 0 or more");
    request = for_one_architecture(request, gpu);
    request.checked = false;
    const auto source_only = [](format::Request copy) {
        copy.source_only = true;
        return cache::compile(copy);
    };
    const format::Compilation by_default = source_only(request);
    if (std::ranges::any_of(by_default.image.externs, [](const auto& one) { return one.name.starts_with("nccl_"); }))
        throw Error(Error::Kind::program, "one rank can't tune a graph that uses NCCL by itself");

    Tuned tuned{blank_schedule(request, by_default)};
    const auto request_for = [&](const format::Choices& choices) {
        Schedule schedule = tuned.schedule;
        schedule.choices = choices;
        return steered(request, schedule);
    };
    Rig rig(tuning.instantiate, tuning.tolerance);
    const Workshop workshop{
        .outline =
            [&](const format::Choices& choices) {
                format::Compilation compilation = source_only(request_for(choices));
                return Outline{cache::digest(format::serialize(compilation.image)), std::move(compilation.choices)};
            },
        .build = [&](const format::Choices& choices) -> Loader {
            const Program program(cache::compile(request_for(choices)).image);
            return [&rig, program, is_default = choices.empty()] { return rig.load(program, is_default); };
        },
        .jobs = std::clamp(std::thread::hardware_concurrency(), 1U, most_jobs),
        .seconds_spent =
            [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); }};
    tuned.findings = search(workshop, tuning.seconds, [&](const Trial& trial) {
        if (tuning.progress) tuning.progress(trial_line(trial, workshop.seconds_spent(), tuning.seconds));
        // A kernel that failed has taken the context with it, and nothing more can be learnt.
        if (!trial.refusal.empty()) rig.device().synchronize();
    });

    tuned.schedule.choices = tuned.findings.trials[tuned.findings.best].choices;
    tuned.device = rig.device().info();
    tuned.summary = summary_of(tuned.findings, tuned.device);
    for (const std::string& note : rig.notes()) tuned.warnings += warning(request, note);
    if (const std::string& refusal = tuned.findings.by_default().refusal; !refusal.empty()) {
        tuned.warnings += warning(request, fmt::format("the default plan was refused: {}; 'cgc check' finds races, and "
                                                       "a larger tolerance allows for more rounding",
                                                       one_line(refusal)));
    }
    return tuned;
}

Scheduled compile(const format::Request& request, const Tuning& tuning, const std::optional<DeviceInfo>& gpu) {
    if (tuning.seconds == 0 || request.level < 2) return compile_with_file(request, tuning.schedule);
    std::error_code ignored;
    const bool has_file = std::filesystem::exists(tuning.schedule, ignored);
    Scheduled result;
    if (has_file) {
        result = compile_with_file(request, tuning.schedule);
        if (result.warning.empty()) return result;
    }
    const cache::Store store;
    const std::string name = entry_name(request, tuning, gpu);
    std::optional<std::string> text = store.read(name);
    std::optional<format::Compilation> compilation = compile_to_text(request, text);
    if (!compilation && tuning.instantiate) {
        try {
            const Tuned tuned = tune(request, tuning, gpu);
            if (tuning.progress) tuning.progress(one_line(tuned.summary));
            result.warning += tuned.warnings;
            compilation = compile_to_schedule(request, tuned.schedule);
            text = tuned.text();
            if (gpu ? tuned.device.name == gpu->name : !tuned.device.is_gpu) store.write(name, *text);
        } catch (const Error& error) {
            if (error.kind() == Error::Kind::usage) throw;
            result.warning += warning(request, "it wasn't tuned: " + one_line(error.what()));
        }
    }
    if (compilation && tuning.instantiate && !has_file && !tuning.schedule.empty())
        result.warning += save(tuning.schedule, *text);
    result.compilation = compilation ? std::move(*compilation) : cache::compile(request);
    return result;
}

}  // namespace cgc::tune
