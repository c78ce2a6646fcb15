// Runs jobs in processes of their own, so that a crash or a hang is a result like any other.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace cgc::test {

enum class Verdict { passed, failed, skipped };

struct Outcome {
    Verdict verdict = Verdict::failed;
    std::string output;  ///< All that the job printed, and how it died if it did.
};

/// Calls `job(index)` in a child for each index below `count`, `parallel` at a time, and `done` here as each ends.
/// CUDA doesn't survive a fork: the caller must not have used it.
void run_in_processes(size_t count, unsigned parallel, unsigned timeout_seconds,
                      const std::function<Verdict(size_t)>& job,
                      const std::function<void(size_t, const Outcome&)>& done);

Outcome run_in_process(unsigned timeout_seconds, const std::function<Verdict()>& job);

/// "gpu" or "cpu" for a `--device` option, which may be empty. Looks for the GPU from a child process.
std::string resolve_device(const std::string& option);

}  // namespace cgc::test
