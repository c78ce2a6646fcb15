// Which accesses of one kernel launch are ordered before which.
//
// Time advances at each synchronisation. A barrier orders everything that its threads did earlier. Across blocks,
// a thread that has fenced *publishes* what it knows through the address of an atomic or volatile write, and one that
// reads that address atomically *acquires* what had been published by then.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "runtime/cpu/launch.hpp"

namespace cgc::cpu {

class Ordering {
public:
    using Time = uint32_t;

    explicit Ordering(uint32_t block_threads) : block_threads_(block_threads) {}

    Time now() const { return now_; }
    /// Whether what `earlier` did at `time` comes before what `later` does now.
    bool ordered(ThreadId earlier, Time time, ThreadId later) const;

    void block_barrier(uint32_t block);
    void warp_barrier(ThreadId member, uint32_t lanes);
    void fence(ThreadId thread);
    /// A channel is an address, or any other number that stands for a meeting point.
    void publish(ThreadId thread, uint64_t channel);
    void publish_if_fenced(ThreadId thread, uint64_t channel);
    void acquire(ThreadId thread, uint64_t channel);
    void end_block(uint32_t block) { blocks_.erase(block); }

private:
    /// When each channel was last read.
    using Acquired = std::map<uint64_t, Time>;

    struct Thread {
        std::array<Time, warp_size> lanes{};  ///< What each lane of the warp did before this time is known.
        Acquired acquired;
        Time fence = 0;
    };
    struct Block {
        Time barrier = 0;
        bool fenced = false;  ///< One of its threads fenced before that barrier.
        Acquired acquired;
        std::vector<Thread> threads;  ///< Empty until one differs from the block.
    };

    /// Up to when something was known, as that changed over time.
    class History {
    public:
        void add(Time known, Time published);
        Time known_at(Time time) const;

    private:
        std::vector<std::pair<Time, Time>> published_and_known_;
    };
    struct Channel {
        std::unordered_map<uint64_t, History> threads;  ///< And whole blocks.
        std::unordered_map<uint64_t, History> channels;
    };

    Thread& state(ThreadId thread);
    void publish(ThreadId thread, uint64_t channel, Time own);
    bool reaches(Acquired pending, ThreadId earlier, Time time) const;

    uint32_t block_threads_;
    Time now_ = 0;
    std::unordered_map<uint32_t, Block> blocks_;
    std::unordered_map<uint64_t, Channel> channels_;
};

}  // namespace cgc::cpu
