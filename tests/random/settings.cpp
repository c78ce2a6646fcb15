#include "tests/random/settings.hpp"

#include <fmt/format.h>

#include "compiler/choices.hpp"
#include "tests/random/dice.hpp"

namespace cgc::test::random {

Settings for_seed(Settings settings, uint64_t seed) {
    if (!settings.schedules) return settings;
    Dice dice(~seed);
    // With few changes the other passes still find work; with many they meet each other.
    const int percent = dice.pick({15, 30, 60});
    for (const auto& [name, values] : all_choices()) {
        if (name != "level" && dice.chance(percent)) settings.choices[name] = values[1 + dice.below(values.size() - 1)];
    }
    return settings;
}

std::string choices_directive(const Settings& settings) {
    std::string text;
    for (const auto& [name, value] : settings.choices) text += fmt::format(" --choose={}={}", name, value);
    return text.empty() ? "" : "//! options" + text + "\n";
}

}  // namespace cgc::test::random
