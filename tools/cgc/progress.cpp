#include "tools/cgc/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace cgc::command {

Progress::Progress(std::string activity) {
    if (!isatty(STDERR_FILENO)) return;
    painter_ = std::jthread([activity = std::move(activity)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any wake;
        int seconds = 0;
        while (!wake.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
            // The cursor goes back to the margin, so that other output replaces the line.
            fmt::print(stderr, "\x1b[K{}... {} s\r", activity, ++seconds);
        }
        if (seconds != 0) fmt::print(stderr, "\x1b[K");
    });
}

void print_over_progress(const std::string& line) {
    fmt::print(stderr, "{}{}\n", isatty(STDERR_FILENO) ? "\x1b[K" : "", line);
}

}  // namespace cgc::command
