#pragma once

#include <string>
#include <thread>

namespace cgc::command {

/// While it lives, and once that is longer than a moment, a terminal shows the activity and the time so far.
class Progress {
public:
    explicit Progress(std::string activity);

private:
    std::jthread painter_;
};

/// A line on standard error that stays.
void print_over_progress(const std::string& line);

}  // namespace cgc::command
