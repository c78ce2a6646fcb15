// The search among plans. It knows nothing of compilers or devices: it is given them as functions.
#pragma once

#include <functional>

#include "runtime/format/compilation.hpp"

namespace cgc::tune {

/// Launches a loaded plan once, and gives the seconds that that took.
using Stopwatch = std::function<double()>;

/// Loads a compiled plan. Throws Error if it fails or gives other results than the first that was loaded.
using Loader = std::function<Stopwatch()>;

struct Outline {
    std::string identity;  ///< Equal for equal code and graphs.
    std::vector<format::Choice> choices;
};

struct Workshop {
    /// These two are called from up to `jobs` threads at once, and may throw Error. The first is the cheaper.
    std::function<Outline(const format::Choices&)> outline;
    std::function<Loader(const format::Choices&)> build;
    unsigned jobs = 1;
    std::function<double()> seconds_spent;
};

struct Trial {
    format::Choices choices;
    double microseconds = 0;  ///< 0 if it was refused.
    std::string refusal;
    bool leads = false;  ///< It was the quickest so far, by more than noise.
};

struct Findings {
    /// The unoptimised plan comes first and the default second, even if they are the same.
    std::vector<Trial> trials;
    size_t best = 0;
    size_t duplicates = 0;
    bool is_complete = true;  ///< Else the time ran out.

    const Trial& unoptimised() const { return trials[0]; }
    const Trial& by_default() const { return trials[1]; }
};

/// Times the levels, and then changes one choice at a time, keeping each change that wins, until none does. It starts
/// nothing that seems to end after `seconds`, but the unoptimised and default plans are always tried.
Findings search(const Workshop& workshop, double seconds, const std::function<void(const Trial&)>& report);

}  // namespace cgc::tune
