#include "runtime/cpu/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/region.hpp"

namespace cgc::cpu {
namespace {

/// A page takes 16 times the memory that it describes. This many take 2 GiB.
constexpr size_t most_pages = size_t{1} << 17;
constexpr size_t most_errors = 20;
/// Beside AccessFlags: the write left memory as it was.
constexpr uint8_t silently = 32;

const char* verb(uint32_t flags) { return flags & writing ? "write" : "read"; }

}  // namespace

Checker::Checker() = default;
Checker::~Checker() = default;

void Checker::reset() {
    regions_.clear();
    shared_.clear();
    occupants_.clear();
    sharers_span_ = {};
    node_ = nullptr;
    read_by_extern_ = nullptr;
    if (!errors_.empty()) {
        seen_.clear();
        headlines_.clear();
    }
    errors_.clear();
    fault_of_ = Error::Kind::program;
}

void Checker::add_buffer(const format::Buffer& buffer, uint64_t address, uint64_t bytes, uint32_t alignment) {
    Region& region =
        regions_.emplace_back(Region{buffer.name, address, bytes, std::max(buffer.element_size, 1U), true});
    if (buffer.kind == format::BufferKind::temporary || buffer.kind == format::BufferKind::host_temporary) {
        region.written.resize(bytes);
    }
    region.alignment = alignment;
    if (buffer.kind != format::BufferKind::temporary || bytes == 0) return;
    // Buffers share memory by starting at one offset.
    std::vector<uint32_t>& occupants = occupants_[buffer.offset];
    for (const uint32_t other : occupants) {
        regions_[other].sharers.push_back(regions_.size() - 1);
        for (const Region* sharer : {&region, &regions_[other]}) {
            sharers_span_.first = std::min(sharers_span_.first, sharer->begin);
            sharers_span_.last = std::max(sharers_span_.last, sharer->begin + sharer->bytes);
        }
    }
    region.sharers = occupants;
    occupants.push_back(regions_.size() - 1);
}

void Checker::add_variable(const Variable& variable) {
    const auto is_it = [&](const Region& region) { return region.is_buffer && region.begin == variable.address; };
    if (std::any_of(regions_.begin(), regions_.end(), is_it)) return;
    regions_.push_back(
        {variable.name, variable.address, variable.bytes, variable.element_size, false, variable.constant});
}

void Checker::add_heap(uint64_t address, uint64_t bytes) {
    regions_.push_back({.name = "heap", .begin = address, .bytes = bytes, .ignores_races = true});
}

void Checker::begin_node(const format::Node& node) {
    if (node_) {
        for (const format::Effect& effect : node_->effects) regions_[effect.buffer].effects.clear();
    }
    node_ = &node;
    std::vector<format::Effect> sorted = node.effects;
    std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
    for (const format::Effect& effect : sorted) regions_[effect.buffer].effects.push_back(effect);
    if (!node.bodies.empty()) return;
    for (const format::Effect& effect : sorted) {
        if (effect.writes) take_over_memory(regions_[effect.buffer]);
    }
}

bool Checker::within_effects(const Region& region, uint64_t address, uint64_t bytes, bool writes) const {
    const auto allows = [&](const Region& candidate) {
        uint64_t covered = address - candidate.begin;
        for (const format::Effect& effect : candidate.effects) {
            if (effect.begin <= covered && (effect.writes || !writes)) covered = std::max(covered, effect.end);
        }
        return covered >= address - candidate.begin + bytes;
    };
    if (!region.is_buffer || allows(region)) return true;
    // Inputs may overlap.
    return std::any_of(regions_.begin(), regions_.end(),
                       [&](const Region& other) { return other.holds(address, bytes) && allows(other); });
}

std::string Checker::beyond_effects(const Region& region, uint64_t address, uint64_t bytes, bool writes) {
    fault_of_ = Error::Kind::machine;
    std::vector<std::string> ranges;
    ranges.reserve(region.effects.size());
    for (const format::Effect& effect : region.effects) {
        ranges.push_back(
            fmt::format("{} of bytes [{}, {})", effect.writes ? "writes" : "reads", effect.begin, effect.end));
    }
    const uint64_t offset = address - region.begin;
    return fmt::format(
        "the {} of {}, bytes [{}, {}), is outside the effects that cgc inferred: {}. This is a fault in cgc",
        writes ? "write" : "read", region.element(address), offset, offset + bytes,
        ranges.empty() ? "none on this array" : fmt::to_string(fmt::join(ranges, ", ")));
}

bool Checker::transfer(uint64_t destination, std::optional<uint64_t> source, uint64_t bytes) {
    const auto locate = [&](uint64_t address, bool writes) -> Region* {
        const Region* start = nullptr;
        for (Region& region : regions_) {
            if (region.holds(address, 0)) start = &region;
            if (!region.holds(address, bytes)) continue;
            if (within_effects(region, address, bytes, writes)) return &region;
            errors_.push_back("error: " + beyond_effects(region, address, bytes, writes) + "\nnote: in " +
                              describe(*node_));
            return nullptr;
        }
        const char* what = writes ? "write" : "read";
        errors_.push_back(
            fmt::format("error: {}\nnote: in {}",
                        start ? start->out_of_bounds(what, address, bytes)
                              : fmt::format("out-of-bounds {} at {:#x}, which is in no array", what, address),
                        describe(*node_)));
        return nullptr;
    };
    Region* to = locate(destination, true);
    const Region* from = to && source ? locate(*source, false) : nullptr;
    if (!to || (source && !from)) return false;
    if (!from || from->written.empty()) {
        to->mark_written(destination - to->begin, bytes);
        return true;
    }
    const auto first = from->written.begin() + (*source - from->begin);
    const auto gap = std::find(first, first + bytes, false);
    if (!to->written.empty()) {
        std::copy_n(first, bytes, to->written.begin() + (destination - to->begin));
    } else if (gap != first + bytes) {
        std::string warning = fmt::format("warning: uninitialised read of {}\nnote: in {}",
                                          from->element(*source + (gap - first)), describe(*node_));
        if (headlines_.insert(warning).second) warnings_.push_back(std::move(warning));
    }
    return true;
}

void Checker::read_by_extern(uint64_t address, uint64_t count, uint64_t element_size) {
    const auto holds = [&](const Region& region) { return region.holds(address, count * element_size); };
    if (!read_by_extern_ || !holds(*read_by_extern_)) {
        const auto found = std::ranges::find_if(regions_, holds);
        if (found == regions_.end()) return;
        read_by_extern_ = &*found;
    }
    const Region& region = *read_by_extern_;
    for (uint64_t i = 0; i < count && !region.written.empty(); ++i) {
        const uint64_t offset = address - region.begin + i * element_size;
        const auto first = region.written.begin() + offset;
        if (std::find(first, first + element_size, true) != first + element_size) continue;
        const std::string note = "\nnote: in " + describe(*node_);
        if (!headlines_.insert(region.name + note).second) return;
        if (!region.lost.empty() && region.lost[offset]) {
            errors_.push_back(
                "error: " +
                blame_compiler(fmt::format("'{}' is dead once another buffer has its memory", region.name)) + note);
        } else {
            warnings_.push_back("warning: uninitialised read of " + region.element(region.begin + offset) + note);
        }
        return;
    }
}

void Checker::assume_written() {
    for (const format::Effect& effect : node_->effects) {
        Region& region = regions_[effect.buffer];
        const uint64_t end = std::min(effect.end, region.bytes);
        if (effect.writes && effect.begin < end) region.mark_written(effect.begin, end - effect.begin);
    }
}

void Checker::begin_kernel(const Launch& launch) {
    launch_ = &launch;
    ordering_.emplace(launch.block_threads());
    region_of_site_.assign(launch.code.sites.size(), nullptr);
}

void Checker::end_kernel() {
    forget_accesses();
    for (Region& region : regions_) region.is_restricted = false;
}

void Checker::forget_accesses() {
    for (Region& region : regions_) region.pages.clear();
    pages_made_ = 0;
}

void Checker::begin_block(uint32_t block, const std::byte* shared, std::span<const SharedPlace> layout) {
    std::vector<Region>& regions = shared_[block];
    for (const SharedPlace& place : layout) {
        const Variable& variable = launch_->code.shared[place.slot];
        Region& region = regions.emplace_back(Region{variable.name, reinterpret_cast<uint64_t>(shared + place.offset),
                                                     place.bytes, variable.element_size});
        // Cooperative groups synchronise their scratch space in ways of their own.
        region.ignores_races = place.slot == reserved_slot;
        if (place.slot != reserved_slot) region.written.resize(place.bytes);
    }
}

void Checker::end_block(uint32_t block) {
    shared_.erase(block);
    ordering_->end_block(block);
}

Checker::Region* Checker::find(ThreadId thread, const Access& access) {
    const auto fits = [&](const Region& region) {
        return region.holds(access.address, access.bytes) && (access.origin == 0 || region.holds(access.origin, 0));
    };
    if (Region* last = region_of_site_[access.site]; last && fits(*last)) return last;
    for (Region& region : shared_[thread.block]) {
        if (fits(region)) return &region;
    }
    for (Region& region : regions_) {
        if (fits(region)) return region_of_site_[access.site] = &region;
    }
    return search(thread, access);
}

/// For an access through a pointer that began outside its array, or into another block's shared memory, or astray.
Checker::Region* Checker::search(ThreadId thread, const Access& access) {
    Region* source = nullptr;
    Region* holder = nullptr;
    const Region* nearest = nullptr;
    uint64_t least_distance = uint64_t{1} << 20;
    const auto consider = [&](Region& region) {
        if (access.origin != 0 && region.holds(access.origin, 0)) source = &region;
        if (region.holds(access.address, access.bytes)) holder = &region;
        const uint64_t end = region.begin + region.bytes;
        const uint64_t distance =
            access.address < region.begin ? region.begin - access.address : std::max(access.address, end) - end;
        if (region.bytes != 0 && distance < least_distance) {
            least_distance = distance;
            nearest = &region;
        }
    };
    for (Region& region : regions_) consider(region);
    for (auto& [block, regions] : shared_) std::for_each(regions.begin(), regions.end(), consider);
    if (holder && (!source || source == holder)) return holder;

    const Region* meant = source ? source : nearest;
    report(true, access.site,
           meant ? meant->out_of_bounds(verb(access.flags), access.address, access.bytes)
                 : fmt::format("out-of-bounds {} at {:#x}, which is in no array", verb(access.flags), access.address),
           thread);
    return nullptr;
}

bool Checker::access(ThreadId thread, const Access& access) {
    Region* region = find(thread, access);
    if (!region) return false;
    const bool writes = access.flags & writing;
    if (access.address % access.alignment != 0) {
        report(true, access.site,
               fmt::format("misaligned {} at {}: the address must be a multiple of {}", verb(access.flags),
                           region->element(access.address), access.alignment),
               thread);
        return false;
    }
    if (!within_effects(*region, access.address, access.bytes, writes)) {
        report(true, access.site, beyond_effects(*region, access.address, access.bytes, writes), thread);
        return false;
    }
    if (region->is_restricted && writes)
        report_assumption(thread, access.site, fmt::format("nothing writes '{}', which is __restrict__", region->name));
    if (!region->written.empty()) check_initialised(*region, thread, access);
    const bool only_read =
        region->is_buffer && std::none_of(region->effects.begin(), region->effects.end(),
                                          [](const format::Effect& effect) { return effect.writes; });
    if (!region->ignores_races && !only_read) check_races(*region, thread, access);
    if (access.flags & atomically) {
        if (access.flags & reading) ordering_->acquire(thread, access.address);
        // Unlike a fence, a release orders nothing through the thread's later writes.
        if (access.flags & releasing)
            ordering_->publish(thread, access.address);
        else if (writes)
            ordering_->publish_if_fenced(thread, access.address);
    }
    return true;
}

void Checker::check_initialised(Region& region, ThreadId thread, const Access& access) {
    const uint64_t offset = access.address - region.begin;
    const auto first = region.written.begin() + offset;
    // One written byte is enough, since copies of structs take in their padding.
    const bool unwritten = (access.flags & (reading | speculative)) == reading &&
                           std::find(first, first + access.bytes, true) == first + access.bytes;
    if (unwritten && !region.lost.empty() && region.lost[offset]) {
        report_assumption(thread, access.site,
                          fmt::format("'{}' is dead once another buffer has its memory", region.name));
    } else if (unwritten && is_new(false, access.site, access.site)) {
        report(false, access.site, "uninitialised read of " + region.element(access.address), thread);
    }
    if (access.flags & writing) region.mark_written(offset, access.bytes);
}

void Checker::check_races(Region& region, ThreadId thread, const Access& access) {
    if (pages_made_ >= most_pages) forget_accesses();
    const uint64_t begin = access.address - region.begin;
    const uint64_t end = begin + access.bytes;
    Past present{thread.block,
                 static_cast<uint16_t>(thread.rank),
                 0,
                 static_cast<uint8_t>(access.flags & (reading | writing | atomically)),
                 ordering_->now(),
                 access.site};
    if (access.value && std::memcmp(access.value, reinterpret_cast<const void*>(access.address), access.bytes) == 0) {
        present.flags |= silently;
    }
    for (uint64_t word = begin / word_bytes; word * word_bytes < end; ++word) {
        const uint64_t first = std::max(begin, word * word_bytes);
        const uint64_t count = std::min(end, (word + 1) * word_bytes) - first;
        present.bytes = ((1U << count) - 1) << first % word_bytes;

        Past* slot = nullptr;
        std::array<Past, 4>& history = region.history(word, pages_made_);
        for (Past& past : history) {
            if (past.bytes == 0 && !slot) slot = &past;
            if (!(past.bytes & present.bytes)) continue;
            if (access.flags & sampled && past.flags & writing && !(past.flags & silently)) {
                report_stale_texel(region, region.begin + first, present, past);
                continue;
            }
            // An atomic update follows every earlier one, so whatever follows it follows them too.
            constexpr uint8_t updating = reading | writing | atomically;
            if (present.flags == updating && past.flags == updating && past.bytes == present.bytes) {
                past.bytes = 0;
                slot = &past;
                continue;
            }
            const auto is_plain_write = [](const Past& one) { return (one.flags & (writing | atomically)) == writing; };
            // A plain read beside an atomic update is how compare-and-swap loops begin.
            const bool conflicts = is_plain_write(past) || is_plain_write(present);
            const bool replaceable =
                (past.bytes & ~present.bytes) == 0 && (is_plain_write(present) || (past.flags == present.flags));
            if (!conflicts && !(replaceable && past.thread() == thread)) continue;
            if (!ordering_->ordered(past.thread(), past.time, thread)) {
                report_race(region, region.begin + first, present, past);
            } else if (replaceable) {
                past.bytes = 0;
                slot = &past;
            }
        }
        if (!slot) {
            // Forget a read before a write, and keep the oldest: later threads are the least likely to follow it.
            const auto read = std::find_if(history.rbegin(), history.rend(),
                                           [](const Past& past) { return !(past.flags & writing); });
            slot = read == history.rend() ? &history.back() : &*read;
        }
        *slot = present;
    }
}

void Checker::report_race(const Region& region, uint64_t address, const Past& present, const Past& past) {
    const bool harmless = (present.flags & writing ? present.flags : past.flags) & silently;
    if (!is_new(!harmless, present.site, past.site)) return;
    const std::string other = launch_->describe(past.thread());
    report(!harmless, present.site,
           fmt::format("race on {}: nothing orders this {} and a {} by {}{}", region.element(address),
                       verb(present.flags), verb(past.flags), other, harmless ? ", though the values are equal" : ""),
           present.thread(), past.site, fmt::format("the other {} is here", verb(past.flags)));
}

void Checker::report_stale_texel(const Region& region, uint64_t address, const Past& present, const Past& past) {
    if (!is_new(true, present.site, past.site)) return;
    report(true, present.site,
           fmt::format("texture fetch of {}, which this kernel has written; a texture may not see the new value",
                       region.element(address)),
           present.thread(), past.site, "the write is here");
}

bool Checker::is_new(bool is_error, SiteIndex site, SiteIndex other_site) {
    return seen_.emplace(&launch_->code, is_error, std::min(site, other_site), std::max(site, other_site)).second;
}

void Checker::report(bool is_error, SiteIndex site, const std::string& message, ThreadId thread, SiteIndex other_site,
                     const std::string& other_note) {
    // A line may have been inlined at many sites. A race is one finding, whichever side came first.
    const auto place = [&](SiteIndex index) {
        const Site& at = launch_->code.sites[index];
        return fmt::format("{}:{}:{}", at.file, at.line, at.column);
    };
    const std::set<std::string> places{place(site), place(other_site)};
    const std::string kind = message.substr(0, message.find(' '));
    if (!headlines_.insert(fmt::format("{} {} {}", is_error, kind, fmt::join(places, " "))).second) return;
    std::string text = launch_->report(site, is_error ? "error" : "warning", message, thread);
    if (other_site != 0 && place(other_site) != place(site)) {
        text += "\n" + diagnostic(launch_->code.sites[other_site], "note", other_note);
    }
    (is_error ? errors_ : warnings_).push_back(std::move(text));
}

std::vector<std::string> Checker::take_warnings() { return std::exchange(warnings_, {}); }

void Checker::finish() const {
    if (errors_.empty()) return;
    // The last may be the one that stopped the run.
    std::string text;
    for (size_t i = 0; i + 1 < std::min(errors_.size(), most_errors); ++i) text += errors_[i] + "\n";
    text += errors_.back();
    if (errors_.size() > most_errors)
        text += fmt::format("\nnote: {} more errors are not shown", errors_.size() - most_errors);
    throw Error(fault_of_, text);
}

}  // namespace cgc::cpu
