// The types of cells, and expressions that turn one into another with no undefined behaviour.
#pragma once

#include <fmt/format.h>

#include <string>

#include "tests/random/dice.hpp"

namespace cgc::test::random::stencils {

struct Element {
    std::string name;
    std::string work;  ///< The type that arithmetic is done in. Integers wrap round.

    bool is_floating() const { return work == "float" || work == "double"; }
    /// Of a <cmath> function or a literal.
    const char* suffix() const { return work == "float" ? "f" : ""; }
    std::string literal(double value) const { return fmt::format("{:.5f}{}", value, suffix()); }
};

inline Element any_integer(Dice& dice) {
    const std::string name = dice.pick({"uint8_t", "uint8_t", "int16_t", "uint16_t", "int", "uint32_t", "uint64_t"});
    return {name, name == "uint64_t" ? name : "unsigned"};
}

inline Element any_element(Dice& dice) {
    if (dice.chance(45)) return any_integer(dice);
    const std::string name = dice.pick({"float", "float", "float", "double"});
    return {name, name};
}

/// An `unsigned` that depends on `value`.
inline std::string key(const Element& type, const std::string& value) {
    return type.is_floating() ? fmt::format("(unsigned)fminf(fabsf((float)({})) * 4096, 1e6f)", value)
                              : fmt::format("(unsigned)({})", value);
}

/// In the working type of `to`. An integer becomes a number from 0 to 1.
inline std::string converted(const Element& from, const Element& to, const std::string& value) {
    if (from.name == to.work) return value;
    if (from.is_floating() == to.is_floating()) return fmt::format("({}){}", to.work, value);
    if (from.is_floating()) return fmt::format("({}){}", to.work, key(from, value));
    return fmt::format("(({})({} & 255) / 256)", to.work, value);
}

}  // namespace cgc::test::random::stencils
