#include "tests/support/processes.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cgc/runtime.hpp>
#include <csignal>
#include <cstring>
#include <map>
#include <system_error>

namespace cgc::test {
namespace {

/// No library that gives up by calling `exit` uses these statuses.
constexpr int first_verdict_status = 40;

[[noreturn]] void be_child(int output, unsigned timeout_seconds, const std::function<Verdict()>& job) {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    alarm(timeout_seconds);
    Verdict verdict = Verdict::failed;
    try {
        verdict = job();
    } catch (const std::exception& error) {
        fmt::print("{}\n", error.what());
    }
    std::fflush(nullptr);
    _exit(first_verdict_status + static_cast<int>(verdict));
}

Outcome outcome_of(int status, int output) {
    Outcome outcome;
    outcome.output.resize(lseek(output, 0, SEEK_END));
    if (pread(output, outcome.output.data(), outcome.output.size(), 0) < 0) outcome.output.clear();
    close(output);
    const int verdict = WEXITSTATUS(status) - first_verdict_status;
    if (WIFSIGNALED(status)) {
        outcome.output +=
            WTERMSIG(status) == SIGALRM ? "timed out\n" : fmt::format("crashed: {}\n", strsignal(WTERMSIG(status)));
    } else if (verdict < 0 || verdict > static_cast<int>(Verdict::skipped)) {
        outcome.output += fmt::format("exited early, with status {}\n", WEXITSTATUS(status));
    } else {
        outcome.verdict = static_cast<Verdict>(verdict);
    }
    return outcome;
}

}  // namespace

void run_in_processes(size_t count, unsigned parallel, unsigned timeout_seconds,
                      const std::function<Verdict(size_t)>& job,
                      const std::function<void(size_t, const Outcome&)>& done) {
    struct Child {
        size_t index;
        int output;
    };
    std::map<pid_t, Child> running;
    for (size_t next = 0; next < count || !running.empty();) {
        if (next < count && running.size() < parallel) {
            std::fflush(nullptr);
            const int output = memfd_create("output", 0);
            const pid_t child = output < 0 ? -1 : fork();
            if (child < 0) throw std::system_error(errno, std::generic_category(), "starting a test");
            if (child == 0) be_child(output, timeout_seconds, [&] { return job(next); });
            running.emplace(child, Child{next++, output});
            continue;
        }
        int status = 0;
        const auto ended = running.extract(wait(&status));
        if (ended) done(ended.mapped().index, outcome_of(status, ended.mapped().output));
    }
}

Outcome run_in_process(unsigned timeout_seconds, const std::function<Verdict()>& job) {
    Outcome result;
    run_in_processes(
        1, 1, timeout_seconds, [&](size_t) { return job(); },
        [&](size_t, const Outcome& outcome) { result = outcome; });
    return result;
}

std::string resolve_device(const std::string& option) {
    if (!option.empty()) return option;
    const Outcome search = run_in_process(60, [] { return Device::find_gpu() ? Verdict::passed : Verdict::skipped; });
    return search.verdict == Verdict::skipped ? "cpu" : "gpu";
}

}  // namespace cgc::test
