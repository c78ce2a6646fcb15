#include "compiler/choices.hpp"

#include <algorithm>
#include <stdexcept>

#include "compiler/passes/passes.hpp"
#include "runtime/format/compilation.hpp"

namespace cgc {

const std::vector<format::Choice>& all_choices() {
    static const std::vector<format::Choice> all = [] {
        // To add a knob, add a row, and call `chosen` where it is decided. docs/tuning.md lists them.
        std::vector<format::Choice> choices = {
            {"level", {2, 1, 0}},
            {"brick_elements", {0, 4, 8, 16, 32, 64}},
            {"brick_threads", {256, 128, 64}},
            {"brick_warp_width", {0, 4, 8, 16, 32}},
            {"lockstep_unrolling", {8, 4, 16}},
            {"deepest_unrolling", {64, 32, 16, 128}},
        };
        for (const std::string_view pass : passes::optional_passes()) choices.push_back({std::string(pass), {1, 0}});
        return choices;
    }();
    return all;
}

int64_t chosen(const ir::Graph& graph, std::string_view name) {
    const auto choice = std::ranges::find(all_choices(), name, &format::Choice::name);
    if (choice == all_choices().end()) throw std::logic_error("there is no choice " + std::string(name));
    graph.settings.asked.insert(choice->name);
    const auto given = graph.settings.choices.find(choice->name);
    return given == graph.settings.choices.end() ? choice->values.front() : given->second;
}

}  // namespace cgc
