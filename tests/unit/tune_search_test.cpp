// The search, with made-up plans and a made-up clock.
#include <algorithm>
#include <array>
#include <cgc/error.hpp>
#include <mutex>

#include "runtime/tune/schedule.hpp"
#include "runtime/tune/search.hpp"
#include "tests/random/dice.hpp"
#include "tests/support/catch.hpp"

using namespace cgc::tune;
using cgc::format::Choices;

namespace {

struct World {
    /// In microseconds. A negative time stands for wrong results.
    std::function<double(const Choices&)> time;
    unsigned jobs = 1;
    double noise = 0;
    double compile_seconds = 0.25;

    double clock = 0;
    std::vector<Choices> built;
    std::vector<Choices> reported;
    std::mutex mutex;
    cgc::test::random::Dice dice{7};

    Findings run(double seconds = 1000) {
        const Workshop workshop{.outline =
                                    [&](Choices choices) {
                                        if (choices.contains("broken"))
                                            throw cgc::Error(cgc::Error::Kind::machine, "no such luck");
                                        choices.erase("idle");
                                        return Outline{assignments(choices),
                                                       {{"level", {2, 1, 0}},
                                                        {"a", {0, 1, 2, 3}},
                                                        {"idle", {1, 0}},
                                                        {"b", {1, 0}},
                                                        {"broken", {0, 1}}}};
                                    },
                                .build = [&](const Choices& choices) -> Loader {
                                    const std::lock_guard lock(mutex);
                                    clock += compile_seconds;
                                    built.push_back(choices);
                                    return [this, choices] { return load(choices); };
                                },
                                .jobs = jobs,
                                .seconds_spent = [&] { return clock; }};
        return search(workshop, seconds, [&](const Trial& trial) { reported.push_back(trial.choices); });
    }

    Stopwatch load(const Choices& choices) {
        const double seconds = time(choices) / 1e6;
        if (seconds < 0) throw cgc::Error(cgc::Error::Kind::program, "other results");
        return [this, seconds] {
            clock += seconds;
            return seconds * (1 + noise * (static_cast<double>(dice.below(2001)) / 1000 - 1));
        };
    }
};

int64_t value(const Choices& choices, const char* name, int64_t otherwise) {
    return choices.contains(name) ? choices.at(name) : otherwise;
}

Choices best_of(const Findings& findings) { return findings.trials[findings.best].choices; }

}  // namespace

TEST_CASE("the search combines changes that each gain, and builds no plan twice", "[tune]") {
    World world{[](const Choices& choices) {
        if (choices.contains("level")) return 200.0;
        return std::array{100.0, 120.0, 70.0, 90.0}[value(choices, "a", 0)] - (value(choices, "b", 1) == 0 ? 20 : 0);
    }};
    world.jobs = GENERATE(1, 2, 8);
    const Findings findings = world.run();
    CHECK(best_of(findings) == Choices{{"a", 2}, {"b", 0}});
    CHECK(findings.trials[findings.best].microseconds == Approx(50));
    CHECK(findings.unoptimised().microseconds == Approx(200));
    CHECK(findings.by_default().microseconds == Approx(100));
    CHECK(findings.is_complete);
    CHECK(findings.duplicates > 0);
    CHECK(std::ranges::none_of(world.built, [](const Choices& choices) { return choices.contains("idle"); }));
    CHECK(std::set(world.built.begin(), world.built.end()).size() == world.built.size());
    CHECK(world.reported.size() == findings.trials.size());
    CHECK(std::ranges::count(findings.trials, "no such luck", &Trial::refusal) > 0);
}

TEST_CASE("the default plan stays unless another wins by more than noise", "[tune]") {
    World slightly{[](const Choices& choices) { return choices.empty() ? 100.0 : 99.0; }};
    CHECK(best_of(slightly.run()).empty());
    for (unsigned seed = 0; seed < 50; ++seed) {
        World noisy{.time = [](const Choices&) { return 100.0; }, .noise = 0.2};
        noisy.dice = cgc::test::random::Dice(seed);
        CHECK(best_of(noisy.run()).empty());
    }
    World clearly{.time = [](const Choices& choices) { return value(choices, "a", 0) == 3 ? 90.0 : 100.0; },
                  .noise = 0.05};
    CHECK(best_of(clearly.run()) == Choices{{"a", 3}});
}

TEST_CASE("the unoptimised plan can win, and doesn't hide a better one", "[tune]") {
    double with_b = 90;
    const auto time = [&](const Choices& choices) {
        return value(choices, "level", 2) == 0 ? 80 : choices.contains("b") ? with_b : 100;
    };
    CHECK(best_of(World{time}.run()) == Choices{{"level", 0}});
    with_b = 60;
    CHECK(best_of(World{time}.run()) == Choices{{"b", 0}});
}

TEST_CASE("a plan with other results is never chosen, even if it is the default", "[tune]") {
    const Findings findings = World{[](const Choices& choices) {
                                  return choices.contains("level") ? 200.0 : choices.contains("b") ? 150.0 : -1.0;
                              }}.run();
    CHECK(findings.by_default().refusal == "other results");
    CHECK(best_of(findings) == Choices{{"b", 0}});

    CHECK(best_of(World{[](const Choices& choices) { return value(choices, "level", 2) == 0 ? 200.0 : -1.0; }}.run()) ==
          Choices{{"level", 0}});
    CHECK_THROWS_WITH(World{[](const Choices&) { return -1.0; }}.run(), "other results");
    const auto default_does_not_fit = [](const Choices& choices) {
        if (choices.empty()) throw cgc::Error(cgc::Error::Kind::machine, "out of memory");
        return 100.0;
    };
    CHECK_THROWS_WITH(World{default_does_not_fit}.run(), "out of memory");
}

TEST_CASE("the search keeps to its budget, of which compiling and long launches take their shares", "[tune]") {
    const double launch = GENERATE(100.0, 2e5), budget = GENERATE(10.0, 13.0, 16.0);
    World world{.time = [&](const Choices& choices) { return launch * (choices.contains("a") ? 0.5 : 1); },
                .compile_seconds = 2};
    const Findings findings = world.run(budget);
    CHECK(world.clock <= budget);
    CHECK(!findings.is_complete);
    if (budget == 16) CHECK(best_of(findings).contains("a"));

    World hurried{[](const Choices& choices) { return choices.empty() ? 100.0 : 50.0; }};
    CHECK(best_of(hurried.run(0.001)) == Choices{{"level", 0}});
    CHECK(hurried.built.size() == 2);
}
