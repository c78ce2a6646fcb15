// What a schedule may choose. Every value of every choice, in any combination, must give a right program: a choice
// picks among plans that are legal already.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cgc {

namespace ir {
struct Graph;
}
namespace format {
struct Choice;
}

/// The value that a schedule gives a choice, else its default. Ask only where it matters: the tuner tries no choice
/// that nothing asked about.
int64_t chosen(const ir::Graph& graph, std::string_view name);

/// The level, the knobs of choices.cpp and the optional passes, in the order in which the tuner tries them.
const std::vector<format::Choice>& all_choices();

/// Throws Error if a name or a value is not among those.
void check_choices(const std::map<std::string, int64_t>& choices);

}  // namespace cgc
