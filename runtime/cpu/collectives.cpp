// The executor's barriers and warp operations. Threads that have exited take no part, and hold nobody up.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "runtime/cpu/executor.hpp"

namespace cgc::cpu {
namespace {

template <class Visit>
void for_each_lane(uint32_t lanes, Visit visit) {
    for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<uint32_t>(std::countr_zero(lanes)));
}

uint32_t combine(WarpOp op, uint32_t a, uint32_t b) {
    switch (op) {
        case WarpOp::min: return std::min<int32_t>(a, b);
        case WarpOp::max: return std::max<int32_t>(a, b);
        case WarpOp::unsigned_min: return std::min(a, b);
        case WarpOp::unsigned_max: return std::max(a, b);
        case WarpOp::bit_and: return a & b;
        case WarpOp::bit_or: return a | b;
        case WarpOp::bit_xor: return a ^ b;
        default: return a + b;
    }
}

/// A channel of `Ordering` for one phase of a barrier. The top bit keeps it apart from addresses.
uint64_t barrier_channel(uint32_t block, uint32_t barrier, uint64_t phase) {
    return uint64_t{1} << 63 | uint64_t{block} << 8 | barrier << 1 | (phase & 1);
}

constexpr uint32_t cluster_barrier_id = 16;

}  // namespace

uint32_t Executor::barrier(SiteIndex site, BarrierOp op, uint32_t id, uint32_t threads, bool predicate, bool aligned) {
    Thread& thread = *thread_;
    Block& block = *thread.block;
    if (id >= block.barriers.size()) fail(site, "a block has only the barriers 0 to 15", nullptr);
    Barrier& barrier = block.barriers[id];
    const uint64_t channel = barrier_channel(block.id, id, barrier.phase);
    const bool partial = checker_ && threads != 0;
    if (partial) checker_->ordering().publish(id_of(thread), channel);
    barrier.expected = threads;
    barrier.trues += predicate;
    ++barrier.arrived;
    if (op == BarrierOp::arrive) {
        complete_if_ready(block, id);
        return 0;
    }
    barrier.op = op;
    barrier.aligned = aligned;
    barrier.waiting.push_back(&thread);
    thread.waiting = true;
    thread.site = site;
    ++block.waiting;
    complete_if_ready(block, id);
    wait(site);
    if (partial) checker_->ordering().acquire(id_of(thread), channel);
    return thread.result;
}

void Executor::complete_if_ready(Block& block, uint32_t barrier_id) {
    Barrier& barrier = block.barriers[barrier_id];
    const bool enough = barrier.expected != 0 && barrier.arrived >= barrier.expected;
    if (barrier.arrived == 0 || (!enough && barrier.waiting.size() < block.live)) return;
    if (checker_ && barrier.expected == 0 && !barrier.waiting.empty()) {
        check_convergence(block, barrier);
        checker_->ordering().block_barrier(block.id);
    }
    const uint32_t result = barrier.op == BarrierOp::all   ? barrier.trues == barrier.arrived
                            : barrier.op == BarrierOp::any ? barrier.trues != 0
                                                           : barrier.trues;
    if (random_() % 2 == 0) std::reverse(barrier.waiting.begin(), barrier.waiting.end());
    for (Thread* thread : barrier.waiting) {
        thread->result = result;
        wake(*thread);
    }
    barrier.waiting.clear();
    barrier.arrived = barrier.trues = 0;
    ++barrier.phase;
}

void Executor::check_convergence(const Block& block, const Barrier& barrier) {
    const Thread& first = *barrier.waiting.front();
    for (const Thread* other : barrier.waiting) {
        if (other->site == first.site || !barrier.aligned) continue;
        return checker_->report(true, first.site,
                                "divergent barrier: " + launch_->describe(id_of(*other)) + " waits at another one",
                                id_of(first), other->site, "the other barrier is here");
    }
    if (block.live + block.spare == block.threads.size()) return;
    // The GPU lets a barrier go once the rest have exited. That is harmless unless they went on past it.
    const Thread* absent = nullptr;
    for (const Thread& thread : block.threads) {
        if (!thread.waiting && (!absent || thread.last_access > absent->last_access)) absent = &thread;
    }
    const bool went_past = absent->last_access > first.site;
    checker_->report(went_past, first.site,
                     fmt::format("divergent barrier: only {} of the block's {} threads reach it; {} {}", block.live,
                                 block.threads.size(), launch_->describe(id_of(*absent)),
                                 went_past ? "went past it" : "returned before it"),
                     id_of(first));
}

void Executor::cluster_barrier(SiteIndex site, bool is_wait) {
    Thread& thread = *thread_;
    Cluster& cluster = *thread.block->cluster;
    if (!is_wait) thread.cluster_phase = cluster.phase;
    const uint64_t channel = barrier_channel(cluster.blocks[0].id, cluster_barrier_id, thread.cluster_phase);
    if (!is_wait) {
        if (checker_) checker_->ordering().publish(id_of(thread), channel);
        ++cluster.arrived;
        return complete_if_ready(cluster);
    }
    if (thread.cluster_phase == cluster.phase) {
        cluster.waiting.push_back(&thread);
        thread.waiting = true;
        ++thread.block->waiting;
        wait(site);
    }
    if (checker_) checker_->ordering().acquire(id_of(thread), channel);
}

void Executor::complete_if_ready(Cluster& cluster) {
    if (cluster.arrived == 0 || cluster.arrived < cluster.live) return;
    for (Thread* thread : cluster.waiting) wake(*thread);
    cluster.waiting.clear();
    cluster.arrived = 0;
    ++cluster.phase;
}

uint32_t Executor::warp(SiteIndex site, WarpOp op, uint32_t mask, uint64_t value, uint32_t source_lane) {
    Thread& thread = *thread_;
    Warp& warp = thread.block->warps[thread.rank / warp_size];
    const uint32_t own = 1U << thread.rank % warp_size;
    if (op != WarpOp::active_mask && !(mask & own)) {
        if (checker_)
            checker_->report(true, site, "the mask of this warp operation leaves out the thread's own lane",
                             id_of(thread));
        mask = own;
    }
    thread.op = op;
    thread.mask = mask;
    thread.value = value;
    thread.source_lane = source_lane;
    thread.waiting = true;
    ++thread.block->waiting;
    if (op == WarpOp::active_mask) {
        warp.converging |= own;
    } else {
        warp.waiting |= own;
        complete_if_ready(thread);
    }
    wait(site);
    return thread.result;
}

void Executor::complete_if_ready(Thread& member) {
    Warp& warp = member.block->warps[member.rank / warp_size];
    Thread* lanes = &member - member.rank % warp_size;
    const uint32_t members = member.mask & warp.live;
    if (members & ~warp.waiting) return;
    bool agree = true;
    for_each_lane(members, [&](uint32_t lane) {
        agree &= (lanes[lane].mask & warp.live) == members && lanes[lane].op == member.op;
    });
    if (!agree) return;
    if (checker_) checker_->ordering().warp_barrier(id_of(member), members);
    warp.waiting &= ~members;
    const bool differs = member.op == WarpOp::shuffle || member.op == WarpOp::match;
    const uint32_t common = differs ? 0 : warp_result(lanes, members, member.rank % warp_size);
    const auto first = static_cast<int>(random_() % warp_size);
    for_each_lane(std::rotr(members, first), [&](uint32_t position) {
        const uint32_t lane = (position + first) % warp_size;
        lanes[lane].result = differs ? warp_result(lanes, members, lane) : common;
        wake(lanes[lane]);
    });
}

uint32_t Executor::warp_result(const Thread* warp, uint32_t members, uint32_t lane) {
    const Thread& own = warp[lane];
    if (own.op == WarpOp::shuffle) return members >> own.source_lane & 1 ? warp[own.source_lane].value : 0;
    uint32_t result = 0;
    if (own.op == WarpOp::ballot || own.op == WarpOp::match) {
        const uint64_t wanted = own.op == WarpOp::ballot ? 1 : own.value;
        for_each_lane(members, [&](uint32_t other) { result |= uint32_t{warp[other].value == wanted} << other; });
        return result;
    }
    result = own.value;
    for_each_lane(members & ~(1U << lane),
                  [&](uint32_t other) { result = combine(own.op, result, warp[other].value); });
    return result;
}

/// When nothing else can run, the threads of a warp that ask for the active mask at one place are those active there.
/// The earliest place goes first, so that its threads may catch up with the others.
bool Executor::converge(Block& block) {
    bool any = false;
    for (size_t index = 0; index < block.warps.size(); ++index) {
        Warp& warp = block.warps[index];
        if (warp.converging == 0) continue;
        Thread* lanes = &block.threads[index * warp_size];
        SiteIndex earliest = ~SiteIndex{0};
        uint32_t active = 0;
        for_each_lane(warp.converging, [&](uint32_t lane) { earliest = std::min(earliest, lanes[lane].site); });
        for_each_lane(warp.converging,
                      [&](uint32_t lane) { active |= uint32_t{lanes[lane].site == earliest} << lane; });
        for_each_lane(active, [&](uint32_t lane) {
            lanes[lane].result = active;
            wake(lanes[lane]);
        });
        warp.converging &= ~active;
        any = true;
    }
    return any;
}

void Executor::after_exit(Thread& thread) {
    Block& block = *thread.block;
    for (uint32_t id = 0; id < block.barriers.size(); ++id) complete_if_ready(block, id);
    const Warp& warp = block.warps[thread.rank / warp_size];
    Thread* lanes = &thread - thread.rank % warp_size;
    for_each_lane(warp.waiting, [&](uint32_t lane) {
        if (warp.waiting >> lane & 1) complete_if_ready(lanes[lane]);
    });
    if (thread.cluster_phase == block.cluster->phase) --block.cluster->arrived;
    complete_if_ready(*block.cluster);
}

}  // namespace cgc::cpu
