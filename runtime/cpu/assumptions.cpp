// The checker's part that tests what the compiler assumed. Whatever it finds is a fault in cgc.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/checker.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/cpu/region.hpp"

namespace cgc::cpu {

std::string Checker::blame_compiler(const std::string& assumption) {
    fault_of_ = Error::Kind::machine;
    return fmt::format("cgc assumed that {}, which is false. This is a fault in cgc", assumption);
}

Checker::Region* Checker::buffer_at(uint64_t address) {
    const auto found = std::ranges::find_if(
        regions_, [&](const Region& region) { return region.is_buffer && region.holds(address, 0); });
    return found == regions_.end() ? nullptr : &*found;
}

void Checker::take_over_memory(Region& region) {
    for (const uint32_t index : region.sharers) {
        Region& other = regions_[index];
        if (!other.effects.empty()) {
            errors_.push_back(
                fmt::format("error: {}\nnote: in {}",
                            blame_compiler(fmt::format("no node uses both '{}' and '{}'", region.name, other.name)),
                            describe(*node_)));
        }
        if (!other.holds_memory) continue;
        other.holds_memory = false;
        other.lost = std::exchange(other.written, std::vector<bool>(other.bytes));
        std::memset(reinterpret_cast<void*>(other.begin), garbage, other.bytes);
    }
    region.holds_memory = true;
}

void Checker::begin_trip() {
    for (Region& region : regions_) region.lost.clear();
}

std::optional<std::string> Checker::told_apart(uint64_t left, uint64_t right) {
    if (!sharers_span_.holds(left) || !sharers_span_.holds(right)) return std::nullopt;
    const Region *first = buffer_at(left), *second = buffer_at(right);
    if (!first || !second || std::ranges::count(first->sharers, second - regions_.data()) == 0) return std::nullopt;
    return blame_compiler(fmt::format("the addresses of '{}' and '{}' are never compared", first->name, second->name));
}

void Checker::compare_at_launch(uint64_t left, uint64_t right) {
    if (const std::optional<std::string> fault = told_apart(left, right)) errors_.push_back("error: " + *fault);
}

void Checker::compare(ThreadId thread, SiteIndex site, uint64_t left, uint64_t right) {
    if (const std::optional<std::string> fault = told_apart(left, right)) report(true, site, *fault, thread);
}

void Checker::report_assumption(ThreadId thread, SiteIndex site, const std::string& assumption) {
    report(true, site, blame_compiler(assumption), thread);
}

bool Checker::expect_aligned(ThreadId thread, SiteIndex site, uint64_t address, uint32_t alignment) {
    const Region* region = buffer_at(address);
    if (!region || region->alignment >= alignment) return true;
    report_assumption(
        thread, site,
        fmt::format("'{}' must be aligned to {} bytes, and not just {}", region->name, alignment, region->alignment));
    return false;
}

void Checker::expect_restricted(uint64_t address) {
    // Buffers that share memory start at one address, and the kernel reads only its own.
    const auto reads = [](const format::Effect& effect) { return !effect.writes; };
    for (Region& region : regions_)
        region.is_restricted |= region.begin == address && std::ranges::any_of(region.effects, reads);
}

}  // namespace cgc::cpu
