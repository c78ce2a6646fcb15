// Judges every access of a checked run: its bounds, the node's effects, initialisation and races.
#pragma once

#include <cgc/error.hpp>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <tuple>

#include "runtime/core/libraries.hpp"
#include "runtime/cpu/ordering.hpp"

namespace cgc::cpu {

struct Access {
    SiteIndex site = 0;
    uint64_t address = 0;
    uint64_t bytes = 0;
    uint32_t alignment = 1;
    uint32_t flags = 0;
    uint64_t origin = 0;
    const std::byte* value = nullptr;
};

/// The functions that return a bool give false for an error after which the run can't go on.
class Checker final : public core::ReadWatcher {
public:
    Checker();
    ~Checker() override;

    // At the start of each launch of the graph. Buffers come first, in order.
    void reset();
    /// `alignment` is what any address of the buffer must have, however well aligned this one is.
    void add_buffer(const format::Buffer& buffer, uint64_t address, uint64_t bytes, uint32_t alignment);
    void add_variable(const Variable& variable);
    /// Its races aren't looked for, since its bytes pass from thread to thread with nothing to order them.
    void add_heap(uint64_t address, uint64_t bytes);

    void begin_node(const format::Node& node);
    /// A copy, or with no source a fill.
    bool transfer(uint64_t destination, std::optional<uint64_t> source, uint64_t bytes);
    void read_by_extern(uint64_t address, uint64_t count, uint64_t element_size) override;
    /// Takes it that the node wrote all that its effects allow.
    void assume_written();

    void begin_kernel(const Launch& launch);
    void end_kernel();
    void begin_block(uint32_t block, const std::byte* shared, std::span<const SharedPlace> layout);
    void end_block(uint32_t block);
    Ordering& ordering() { return *ordering_; }

    bool access(ThreadId thread, const Access& access);
    /// Records a finding in the running kernel, unless its sites have had one of that severity.
    void report(bool is_error, SiteIndex site, const std::string& message, ThreadId thread, SiteIndex other_site = 0,
                const std::string& other_note = "");

    // assumptions.cpp. See Machine for most.
    /// A loop's own temporaries start each trip without contents.
    void begin_trip();
    void compare_at_launch(uint64_t left, uint64_t right);
    void compare(ThreadId thread, SiteIndex site, uint64_t left, uint64_t right);
    void report_assumption(ThreadId thread, SiteIndex site, const std::string& assumption);
    bool expect_aligned(ThreadId thread, SiteIndex site, uint64_t address, uint32_t alignment);
    void expect_restricted(uint64_t address);

    std::vector<std::string> take_warnings();
    /// Throws Error if there have been errors.
    void finish() const;

private:
    struct Region;
    struct Past;

    Region* find(ThreadId thread, const Access& access);
    Region* search(ThreadId thread, const Access& access);
    bool within_effects(const Region& region, uint64_t address, uint64_t bytes, bool writes) const;
    std::string beyond_effects(const Region& region, uint64_t address, uint64_t bytes, bool writes);
    void check_initialised(Region& region, ThreadId thread, const Access& access);
    void check_races(Region& region, ThreadId thread, const Access& access);
    void report_race(const Region& region, uint64_t address, const Past& present, const Past& past);
    void report_stale_texel(const Region& region, uint64_t address, const Past& present, const Past& past);
    void forget_accesses();
    bool is_new(bool is_error, SiteIndex site, SiteIndex other_site);

    std::string blame_compiler(const std::string& assumption);
    Region* buffer_at(uint64_t address);
    /// A node is about to write the buffer, so those that share its memory lose their contents.
    void take_over_memory(Region& region);
    std::optional<std::string> told_apart(uint64_t left, uint64_t right);

    std::vector<Region> regions_;
    std::unordered_map<uint64_t, std::vector<uint32_t>> occupants_;  ///< Of each offset in the temporaries' arena.
    /// Round all buffers that share memory, to pass quickly over words that are no such addresses.
    struct Span {
        uint64_t first = UINT64_MAX;
        uint64_t last = 0;

        bool holds(uint64_t word) const { return first <= word && word <= last; }
    } sharers_span_;
    std::unordered_map<uint32_t, std::vector<Region>> shared_;
    std::vector<Region*> region_of_site_;
    const Region* read_by_extern_ = nullptr;  ///< The last one, which is likely to be the next.
    size_t pages_made_ = 0;
    const format::Node* node_ = nullptr;
    const Launch* launch_ = nullptr;
    std::optional<Ordering> ordering_;

    std::set<std::tuple<const HostCode*, bool, SiteIndex, SiteIndex>> seen_;
    std::set<std::string> headlines_;
    std::vector<std::string> errors_;
    std::vector<std::string> warnings_;
    Error::Kind fault_of_ = Error::Kind::program;
};

}  // namespace cgc::cpu
