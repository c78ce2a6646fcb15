#include "compiler/choices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cgc/error.hpp>
#include <stdexcept>

#include "compiler/passes/passes.hpp"
#include "runtime/format/compilation.hpp"

namespace cgc {

const std::vector<format::Choice>& all_choices() {
    static const std::vector<format::Choice> all = [] {
        // To add a knob, add a row, and call `chosen` where it is decided. docs/tuning.md lists them.
        std::vector<format::Choice> choices = {
            {"level", {2, 1, 0}},
            {"brick_elements", {0, 8, 16, 4, 32}},
            {"brick_threads", {256, 128, 64}},
            {"brick_warp_width", {0, 4, 8, 16, 32}},
            {"lockstep_unrolling", {8, 4, 16}},
            {"deepest_unrolling", {64, 32, 16, 128}},
            {"threads", {0, 128, 512, 256, 64}},
            {"rounds", {0, 1, 4, 2, 8}},
            {"fuse_elements", {1, 0}},
            {"resident", {0, 3, 2, 1}},
            {"programmatic", {0, 1, 2}},
            {"release", {0, 2, 1}},
            {"count_blocks", {0, 1}},
            {"shared_scalars", {10, 0, 1}},
            {"tile_always", {0, 1}},
            {"tile_depth", {0, 4, 8, 2, 16, 1, 32}},
            {"tile_threads", {0, 256, 512, 128, 1024}},
            {"tile_cells", {0, 8, 16, 4, 32, 2}},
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

void check_choices(const std::map<std::string, int64_t>& choices) {
    for (const auto& [name, value] : choices) {
        const auto choice = std::ranges::find(all_choices(), name, &format::Choice::name);
        if (choice == all_choices().end()) {
            std::vector<std::string> names(all_choices().size());
            std::ranges::transform(all_choices(), names.begin(), &format::Choice::name);
            throw Error(Error::Kind::usage,
                        fmt::format("there is no choice '{}'; they are {}", name, fmt::join(names, ", ")));
        }
        if (std::ranges::count(choice->values, value) == 0) {
            throw Error(Error::Kind::usage,
                        fmt::format("the choice '{}' is one of {}, not {}", name,
                                    fmt::join(std::set(choice->values.begin(), choice->values.end()), ", "), value));
        }
    }
}

}  // namespace cgc
