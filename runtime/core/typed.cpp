#include <algorithm>
#include <cgc/typed.hpp>

#include "runtime/core/types.hpp"

namespace cgc {

Program TypedGraph::matching(const Program& program, std::initializer_list<Declared> parameters) {
    const auto same = [](const Declared& wanted, const Parameter& found) {
        return wanted.name == found.name && wanted.kind == found.kind && core::compatible(wanted.type, found.type);
    };
    const auto& found = program.parameters();
    const auto [wanted, other] = std::mismatch(parameters.begin(), parameters.end(), found.begin(), found.end(), same);
    if (wanted == parameters.end() && other == found.end()) return program;
    throw Error(Error::Kind::program, "graph '" + program.name() + "' differs at parameter '" +
                                          (wanted == parameters.end() ? other->name : std::string(wanted->name)) +
                                          "' from the one that the header was made for");
}

}  // namespace cgc
