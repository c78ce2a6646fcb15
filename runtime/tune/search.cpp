#include "runtime/tune/search.hpp"

#include <algorithm>
#include <cgc/error.hpp>
#include <deque>
#include <future>
#include <utility>

namespace cgc::tune {
namespace {

using format::Choices;

/// To win, a plan must gain this much in the median round, and half as much in three rounds of four.
constexpr double least_gain = 0.02;
/// One that takes this many times as long needs no more rounds.
constexpr double hopeless = 1.5;
constexpr size_t least_rounds = 3, most_rounds = 21, most_launches_a_round = 9;
constexpr double seconds_a_round = 0.002, seconds_a_duel = 0.25;

double quantile(std::vector<double> values, double fraction) {
    std::ranges::sort(values);
    return values[static_cast<size_t>(fraction * static_cast<double>(values.size()))];
}

struct Entrant {
    size_t trial = 0;
    Stopwatch stopwatch;  ///< Empty if it was refused.
    std::vector<format::Choice> choices;
    double seconds_a_launch = 0;  ///< By the clock, so with what comes between launches.
};

struct Change {
    std::string name;
    int64_t value = 0;
    bool is_default = false;
};

struct Candidate {
    Choices choices;
    Change change;  ///< That led to it.
    Outline outline;
    Loader load;
    std::string refusal;
};

class Search {
public:
    Search(const Workshop& workshop, double seconds, const std::function<void(const Trial&)>& report)
        : workshop_(workshop), seconds_(seconds), report_(report) {}

    Findings run() {
        try_levels();
        descend();
        // Of many duels one may be won by luck, so the last winner must win afresh.
        if (lead_.trial != 1 && beats(lead_, best_)) best_ = lead_;
        findings_.best = best_.trial;
        return std::move(findings_);
    }

private:
    double now() const { return workshop_.seconds_spent(); }
    Trial& trial_of(const Entrant& entrant) { return findings_.trials[entrant.trial]; }

    /// Whether there is time for that, for one duel, and for the last.
    bool has_time_for(double seconds) {
        findings_.is_complete &= now() + seconds + 2 * longest_trial_ <= seconds_;
        return findings_.is_complete;
    }

    template <class Work>
    void in_parallel(std::vector<Candidate>& candidates, const Work& work) {
        for (size_t first = 0; first < candidates.size(); first += workshop_.jobs) {
            std::vector<std::future<void>> running;
            for (size_t i = first; i < std::min<size_t>(first + workshop_.jobs, candidates.size()); ++i) {
                running.push_back(std::async(std::launch::async, [&work, &candidate = candidates[i]] {
                    try {
                        if (candidate.refusal.empty()) work(candidate);
                    } catch (const Error& error) {
                        candidate.refusal = error.what();
                    }
                }));
            }
            for (std::future<void>& job : running) job.get();
        }
    }

    void outline(std::vector<Candidate>& candidates) {
        const double start = now();
        in_parallel(candidates, [&](Candidate& candidate) {
            candidate.outline = workshop_.outline(candidate.choices);
            // One change can leave an earlier one with no bearing.
            std::erase_if(candidate.choices, [&](const auto& entry) {
                return std::ranges::count(candidate.outline.choices, entry.first, &format::Choice::name) == 0;
            });
        });
        longest_outline_ = std::max(longest_outline_, now() - start);
    }

    void build(std::vector<Candidate>& candidates) {
        const double start = now();
        in_parallel(candidates, [&](Candidate& candidate) { candidate.load = workshop_.build(candidate.choices); });
        longest_build_ = std::max(longest_build_, now() - start);
    }

    bool is_duplicate(const Candidate& candidate) {
        const bool was_seen = candidate.refusal.empty() && !identities_.insert(candidate.outline.identity).second;
        findings_.duplicates += was_seen;
        return was_seen;
    }

    Entrant enter(Candidate& candidate) {
        Entrant entrant{.trial = findings_.trials.size(), .choices = std::move(candidate.outline.choices)};
        Trial& trial = findings_.trials.emplace_back(Trial{.choices = candidate.choices, .refusal = candidate.refusal});
        if (!trial.refusal.empty()) return entrant;
        try {
            const Stopwatch stopwatch = std::exchange(candidate.load, {})();
            const double start = now();
            trial.microseconds = 1e6 * stopwatch();
            entrant.seconds_a_launch = now() - start;
            entrant.stopwatch = stopwatch;
        } catch (const Error& error) {
            // If the machine fails the default plan, as for want of memory, a worse one must not win in its place.
            if (entrant.trial == 0 || error.kind() == Error::Kind::usage ||
                (entrant.trial == 1 && error.kind() == Error::Kind::machine))
                throw;
            trial.refusal = error.what();
        }
        return entrant;
    }

    static double sample(const Entrant& entrant) {
        std::vector<double> times;
        do {
            times.push_back(entrant.stopwatch());
        } while (times.size() < most_launches_a_round &&
                 static_cast<double>(times.size()) * entrant.seconds_a_launch < seconds_a_round);
        return std::max(quantile(times, 0.5), 1e-9);
    }

    /// They take turns, so that a drift in the device's clock slows both alike.
    bool beats(const Entrant& challenger, const Entrant& holder) {
        if (!challenger.stopwatch || !holder.stopwatch) return challenger.stopwatch != nullptr;
        std::vector<double> own, other, ratios;
        const double end = std::min(now() + seconds_a_duel, seconds_);
        do {
            if (own.size() % 2 == 0) own.push_back(sample(challenger));
            other.push_back(sample(holder));
            if (own.size() < other.size()) own.push_back(sample(challenger));
            ratios.push_back(own.back() / other.back());
            const bool is_slow = challenger.seconds_a_launch > seconds_a_duel;
            if (std::ranges::min(ratios) > hopeless && (is_slow || ratios.size() >= least_rounds)) break;
        } while (ratios.size() < least_rounds || (ratios.size() < most_rounds && now() < end));
        trial_of(challenger).microseconds = 1e6 * quantile(own, 0.5);
        trial_of(holder).microseconds = 1e6 * quantile(other, 0.5);
        return quantile(ratios, 0.5) <= 1 - least_gain && quantile(ratios, 0.75) <= 1 - least_gain / 2;
    }

    void try_levels() {
        std::vector<Candidate> levels{{{{"level", 0}}}, {}};
        if (workshop_.jobs > 2) levels.push_back({{{"level", 1}}});
        outline(levels);
        build(levels);
        if (!levels[0].refusal.empty()) throw Error(Error::Kind::program, levels[0].refusal);
        identities_ = {levels[0].outline.identity, levels[1].outline.identity};
        const Entrant unoptimised = enter(levels[0]);
        const double start = now();
        best_ = lead_ = enter(levels[1]);
        challenge_best(unoptimised);
        trial_of(lead_).leads = best_.trial == lead_.trial;
        longest_trial_ = now() - start;
        report_(trial_of(lead_));

        if (levels.size() == 2) {
            levels = {{{{"level", 1}}}};
            if (!has_time_for(longest_outline_ + longest_build_)) return;
            outline(levels);
            if (is_duplicate(levels.back())) return;
            build(levels);
        } else if (is_duplicate(levels.back())) {
            return;
        }
        if (has_time_for(0)) challenge_best(enter(levels.back()));
    }

    void challenge_best(const Entrant& level) {
        // Twice, since no later duel tests it.
        for (int duel = 0; duel < 2; ++duel) {
            if (!beats(level, best_)) return report_(trial_of(level));
        }
        best_ = level;
        trial_of(level).leads = true;
        report_(trial_of(level));
    }

    /// Each choice's first other value comes before any choice's second, so that a short budget tries them all.
    std::deque<Change> changes() const {
        std::deque<Change> list;
        for (size_t rank = 0, most = 1; rank < most; ++rank) {
            for (const auto& [name, values] : lead_.choices) {
                most = std::max(most, values.size());
                if (name != "level" && rank < values.size()) list.push_back({name, values[rank], rank == 0});
            }
        }
        return list;
    }

    Choices changed(const Change& change) {
        Choices choices = trial_of(lead_).choices;
        choices[change.name] = change.value;
        if (change.is_default) choices.erase(change.name);
        return choices;
    }

    void descend() {
        tried_ = {Choices{}};
        for (size_t earlier = 0; std::exchange(earlier, lead_.trial) != lead_.trial;) {
            for (std::deque<Change> pending = changes(); !pending.empty();) {
                std::vector<Candidate> batch = next_batch(pending);
                if (!batch.empty() && has_time_for(longest_build_)) race(batch, pending);
                if (!findings_.is_complete) return;
            }
        }
    }

    /// Plans that are new, and enough of them to keep the jobs busy.
    std::vector<Candidate> next_batch(std::deque<Change>& pending) {
        std::vector<Candidate> batch;
        while (!pending.empty() && 2 * batch.size() < workshop_.jobs) {
            std::vector<Candidate> more;
            for (; !pending.empty() && batch.size() + more.size() < workshop_.jobs; pending.pop_front()) {
                const Choices choices = changed(pending.front());
                if (tried_.insert(choices).second) more.push_back({choices, pending.front()});
            }
            if (more.empty() || !has_time_for(longest_outline_ + longest_build_)) break;
            outline(more);
            for (Candidate& candidate : more) {
                if (!is_duplicate(candidate)) batch.push_back(std::move(candidate));
            }
        }
        return batch;
    }

    void race(std::vector<Candidate>& batch, std::deque<Change>& pending) {
        build(batch);
        const Entrant base = lead_;
        for (Candidate& candidate : batch) {
            if (!has_time_for(0)) return;
            const double start = now();
            const Entrant entrant = enter(candidate);
            if (beats(entrant, base)) {
                // Two changes that each gain may gain together, so that is tried next.
                pending.push_front(candidate.change);
                if (lead_.trial == base.trial || beats(entrant, lead_)) lead_ = entrant;
            }
            trial_of(entrant).leads =
                lead_.trial == entrant.trial &&
                (!best_.stopwatch || trial_of(entrant).microseconds < trial_of(best_).microseconds);
            report_(trial_of(entrant));
            longest_trial_ = std::max(longest_trial_, now() - start);
        }
    }

    const Workshop& workshop_;
    const double seconds_;
    const std::function<void(const Trial&)>& report_;
    Findings findings_;
    Entrant best_;  ///< Of the levels, until the last duel.
    Entrant lead_;  ///< Of the plans at -O2. It starts as the default, even if that was refused.
    std::set<Choices> tried_;
    std::set<std::string> identities_;
    double longest_outline_ = 0, longest_build_ = 0, longest_trial_ = 0;
};

}  // namespace

Findings search(const Workshop& workshop, double seconds, const std::function<void(const Trial&)>& report) {
    return Search(workshop, seconds, report).run();
}

}  // namespace cgc::tune
