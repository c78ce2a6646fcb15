#include "runtime/cpu/ordering.hpp"

#include <algorithm>

namespace cgc::cpu {
namespace {

constexpr uint32_t whole_block = ~0U;

uint64_t key(uint32_t block, uint32_t rank) { return uint64_t{block} << 32 | rank; }

template <class Map>
void merge_latest(Map& into, const Map& from) {
    for (const auto& [channel, time] : from) into[channel] = std::max(into[channel], time);
}

}  // namespace

void Ordering::History::add(Time known, Time published) {
    if (published_and_known_.empty() || known > published_and_known_.back().second) {
        published_and_known_.emplace_back(published, known);
    }
}

Ordering::Time Ordering::History::known_at(Time time) const {
    const auto after =
        std::upper_bound(published_and_known_.begin(), published_and_known_.end(), std::pair(time, ~Time{0}));
    return after == published_and_known_.begin() ? 0 : after[-1].second;
}

Ordering::Thread& Ordering::state(ThreadId thread) {
    std::vector<Thread>& threads = blocks_[thread.block].threads;
    threads.resize(block_threads_);
    return threads[thread.rank];
}

bool Ordering::ordered(ThreadId earlier, Time time, ThreadId later) const {
    if (earlier == later) return true;
    const auto found = blocks_.find(later.block);
    if (found == blocks_.end()) return false;
    const Block& block = found->second;
    const Thread* thread = block.threads.empty() ? nullptr : &block.threads[later.rank];
    if (earlier.block == later.block) {
        if (time < block.barrier) return true;
        const bool same_warp = earlier.rank / warp_size == later.rank / warp_size;
        if (thread && same_warp && time < thread->lanes[earlier.rank % warp_size]) return true;
    }
    return reaches(block.acquired, earlier, time) || (thread && reaches(thread->acquired, earlier, time));
}

bool Ordering::reaches(Acquired pending, ThreadId earlier, Time time) const {
    Acquired visited;
    while (!pending.empty()) {
        const auto [id, acquired_at] = *pending.begin();
        pending.erase(pending.begin());
        const Channel& channel = channels_.at(id);
        for (const uint32_t rank : {whole_block, earlier.rank}) {
            const auto found = channel.threads.find(key(earlier.block, rank));
            if (found != channel.threads.end() && time < found->second.known_at(acquired_at)) return true;
        }
        visited[id] = acquired_at;
        for (const auto& [other, history] : channel.channels) {
            const Time known = history.known_at(acquired_at);
            if (known > time && known > visited[other]) pending[other] = std::max(pending[other], known);
        }
    }
    return false;
}

void Ordering::block_barrier(uint32_t id) {
    Block& block = blocks_[id];
    block.barrier = ++now_;
    for (const Thread& thread : block.threads) {
        merge_latest(block.acquired, thread.acquired);
        block.fenced |= thread.fence != 0;
    }
    block.threads.clear();
}

void Ordering::warp_barrier(ThreadId member, uint32_t lanes) {
    Thread* warp = &state({member.block, member.rank - member.rank % warp_size});
    Thread joined;
    ++now_;
    for (uint32_t lane = 0; lane < warp_size; ++lane) {
        if (!(lanes >> lane & 1)) continue;
        for (uint32_t other = 0; other < warp_size; ++other) {
            joined.lanes[other] = std::max(joined.lanes[other], warp[lane].lanes[other]);
        }
        joined.lanes[lane] = now_;
        joined.fence = std::max(joined.fence, warp[lane].fence);
        merge_latest(joined.acquired, warp[lane].acquired);
    }
    for (uint32_t lane = 0; lane < warp_size; ++lane) {
        if (lanes >> lane & 1) warp[lane] = joined;
    }
}

void Ordering::fence(ThreadId thread) { state(thread).fence = ++now_; }

void Ordering::publish(ThreadId thread, uint64_t channel) { publish(thread, channel, ++now_); }

void Ordering::publish_if_fenced(ThreadId thread, uint64_t channel) {
    const auto found = blocks_.find(thread.block);
    if (found == blocks_.end()) return;
    const Block& block = found->second;
    const Time fence = block.threads.empty() ? 0 : block.threads[thread.rank].fence;
    if (block.fenced || fence != 0) publish(thread, channel, fence);
}

void Ordering::publish(ThreadId id, uint64_t channel_id, Time own) {
    const Thread& thread = state(id);
    const Block& block = blocks_[id.block];
    Channel& channel = channels_[channel_id];
    ++now_;
    channel.threads[key(id.block, whole_block)].add(block.barrier, now_);
    channel.threads[key(id.block, id.rank)].add(own, now_);
    for (uint32_t lane = 0; lane < warp_size; ++lane) {
        if (thread.lanes[lane] == 0) continue;
        channel.threads[key(id.block, id.rank - id.rank % warp_size + lane)].add(thread.lanes[lane], now_);
    }
    for (const Acquired* acquired : {&block.acquired, &thread.acquired}) {
        for (const auto& [other, time] : *acquired) {
            if (other != channel_id) channel.channels[other].add(time, now_);
        }
    }
}

void Ordering::acquire(ThreadId thread, uint64_t channel) {
    if (channels_.contains(channel)) state(thread).acquired[channel] = now_;
}

}  // namespace cgc::cpu
