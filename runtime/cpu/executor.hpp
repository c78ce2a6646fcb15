// Runs the threads of a kernel, one at a time.
//
// A fibre runs thread after thread until one has to wait, so a kernel without barriers is a plain loop. A block runs
// as far as it can before the next one starts, which shows up missing synchronisation. Blocks are resident together
// only in a cluster, in a cooperative launch, or when those that are resident do nothing but spin.
#pragma once

#include <deque>
#include <optional>
#include <random>

#include "runtime/cpu/checker.hpp"
#include "runtime/cpu/fibres.hpp"
#include "runtime/cpu/launch.hpp"
#include "runtime/format/texture.hpp"

namespace cgc::cpu {

class Executor final : public Machine {
public:
    /// `checker` may be null.
    Executor(std::mt19937_64& random, std::vector<uint32_t>& conditions, Checker* checker, bool prints);

    /// Needs a FaultGuard. Throws Error, except that it leaves to the checker what it has reported there, and gives
    /// false.
    bool run(const Launch& launch);
    /// Gives the handle, which is the same for every texture of one expression.
    uint64_t set_texture(format::ExprIndex expression, const format::Texture& texture);

private:
    struct Block;
    struct Cluster;

    struct Thread {
        Block* block = nullptr;
        Dim3 index{};
        uint32_t rank = 0;
        Fibres::Fibre* fibre = nullptr;
        bool waiting = false;
        SiteIndex site = 0;         ///< Where it waits.
        SiteIndex last_access = 0;  ///< Kept only when checking.
        uint32_t result = 0;
        // Its part in a warp operation.
        WarpOp op = WarpOp::sync;
        uint32_t mask = 0;
        uint32_t source_lane = 0;
        uint64_t value = 0;
        uint64_t cluster_phase = 0;  ///< The last at which it arrived.
        std::array<uint64_t, 4> recent_polls{};
    };
    struct Warp {
        uint32_t live = 0;
        uint32_t waiting = 0;
        uint32_t converging = 0;  ///< Those waiting to learn the active mask.
    };
    struct Barrier {
        BarrierOp op = BarrierOp::sync;
        bool aligned = false;
        uint32_t expected = 0;
        uint32_t arrived = 0;
        uint32_t trues = 0;
        uint32_t phase = 0;
        std::vector<Thread*> waiting;
    };
    struct Block {
        Cluster* cluster = nullptr;
        uint32_t id = 0;
        BlockRegisters registers;
        std::vector<std::byte> memory;
        std::vector<std::byte*> shared_variables;
        std::vector<Thread> threads;
        std::vector<Warp> warps;
        std::array<Barrier, 16> barriers;
        uint32_t unstarted = 0;
        uint32_t spare = 0;       ///< Threads that have exited as `expect_spare` says.
        uint32_t next_start = 0;  ///< Into `thread_order_`.
        uint32_t live = 0;
        uint32_t waiting = 0;
        std::deque<Thread*> ready;
    };
    struct Cluster {
        std::vector<Block> blocks;
        uint32_t live = 0;
        uint32_t arrived = 0;
        uint64_t phase = 1;
        std::vector<Thread*> waiting;
    };

    // executor.cpp
    void plan(const Launch& launch);
    void lay_out_shared_memory();
    Cluster& vacant_cluster();
    bool admit(bool lowest_first);
    void retire(Cluster& cluster);
    bool step();
    bool take_turn(Block& block);
    void work();
    void enter(Thread& thread);
    void leave(Thread& thread);
    void wait(SiteIndex site);
    void wake(Thread& thread);
    void record_error(SiteIndex site, const std::string& message, const Thread& thread);
    void record_deadlock();
    void record_fault();
    void abandon();
    static ThreadId id_of(const Thread& thread) { return {thread.block->id, thread.rank}; }

    void poll(SiteIndex site, uint64_t address, uint64_t value) override;
    void fail(SiteIndex site, const char* what, const char* detail) override;

    // collectives.cpp
    void complete_if_ready(Block& block, uint32_t barrier_id);
    void complete_if_ready(Cluster& cluster);
    void complete_if_ready(Thread& member);
    void after_exit(Thread& thread);
    bool converge(Block& block);
    void check_convergence(const Block& block, const Barrier& barrier);
    static uint32_t warp_result(const Thread* warp, uint32_t members, uint32_t lane);

    uint32_t barrier(SiteIndex site, BarrierOp op, uint32_t id, uint32_t threads, bool predicate,
                     bool aligned) override;
    void cluster_barrier(SiteIndex site, bool wait) override;
    uint32_t warp(SiteIndex site, WarpOp op, uint32_t mask, uint64_t value, uint32_t source_lane) override;

    // textures.cpp
    void sample(SiteIndex site, uint64_t handle, uint32_t dimensions, uint32_t x, uint32_t y,
                std::byte* result) override;

    // services.cpp
    Space space_of(SiteIndex site, uint64_t address) override;
    uint64_t map_shared(SiteIndex site, uint64_t address, uint32_t block_rank) override;
    uint64_t clock(SiteIndex site) override;
    int print(SiteIndex site, const char* format, const std::byte* arguments) override;
    uint64_t allocate(SiteIndex site, uint64_t bytes) override;
    void release(SiteIndex site, uint64_t address) override;
    void set_condition(SiteIndex site, uint64_t handle, uint32_t value) override;
    void access(SiteIndex site, uint64_t address, uint64_t bytes, uint32_t alignment, uint32_t flags, uint64_t origin,
                const std::byte* value) override;
    void local_access(SiteIndex site, int64_t offset, uint64_t bytes, uint64_t extent, uint32_t flags) override;
    void fence(SiteIndex site) override;
    void assume(SiteIndex site, bool condition) override;
    void compare(SiteIndex site, uint64_t left, uint64_t right) override;
    void expect(SiteIndex site, bool condition, const char* assumption) override;
    void expect_aligned(SiteIndex site, uint64_t address, uint32_t alignment) override;
    void expect_restricted(SiteIndex site, uint64_t address) override;
    void expect_spare(SiteIndex site) override;

    std::mt19937_64& random_;
    std::vector<uint32_t>& conditions_;
    Checker* checker_;
    bool prints_;
    Fibres fibres_;
    uint64_t ticks_ = 0;
    std::unordered_map<uint64_t, format::Texture> textures_;

    // Of the launch at hand.
    const Launch* launch_ = nullptr;
    Dim3 cluster_size_{};
    Dim3 cluster_grid_{};
    std::vector<SharedPlace> shared_layout_;
    uint64_t shared_bytes_ = 0;
    std::vector<uint32_t> thread_order_;
    std::vector<bool> admitted_;
    uint64_t unadmitted_ = 0;
    uint64_t next_cluster_ = 0;
    uint64_t cluster_stride_ = 1;
    uint64_t lowest_unadmitted_ = 0;
    std::deque<Cluster> clusters_;
    std::vector<Cluster*> vacant_;
    std::deque<Block*> resident_;  ///< The first has the turn.
    uint64_t live_threads_ = 0;
    uint64_t idle_polls_ = 0;  ///< Since a thread last ended or saw something new.
    bool polled_ = false;
    std::array<uint32_t, 2> grid_workspace_{};
    Thread* thread_ = nullptr;
    bool stopped_ = false;
    std::string error_;
};

}  // namespace cgc::cpu
