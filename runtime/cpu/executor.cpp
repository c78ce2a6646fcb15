#include "runtime/cpu/executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <numeric>

namespace cgc::cpu {
namespace {

/// What the GPU sets aside in each block for cooperative groups.
constexpr uint64_t reserved_shared_bytes = 1024;
constexpr uint64_t shared_alignment = 1024;
/// As many as an H100 holds.
constexpr uint64_t most_cooperative_threads = uint64_t{132} * 2048;
constexpr uint64_t most_spinning_threads = 32768;
/// Polls that see nothing new, for each thread and in all, before the threads are taken to be stuck.
constexpr uint64_t patience_per_thread = uint64_t{1} << 21;
constexpr uint64_t patience = uint64_t{1} << 25;

uint64_t round_up(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

}  // namespace

Executor::Executor(std::mt19937_64& random, std::vector<uint32_t>& conditions, Checker* checker, bool prints)
    : random_(random),
      conditions_(conditions),
      checker_(checker),
      prints_(prints),
      fibres_([](void* self) { static_cast<Executor*>(self)->work(); }, this) {}

bool Executor::run(const Launch& launch) {
    plan(launch);
    if (checker_) checker_->begin_kernel(launch);
    while (launch.node.cooperative && admit(false)) {
    }
    while (!stopped_ && (!resident_.empty() || admit(false))) {
        if (!step()) record_deadlock();
        if (fibres_.fault().signal != 0) record_fault();
    }
    if (checker_) checker_->end_kernel();
    if (!error_.empty()) throw Error(Error::Kind::program, error_);
    return !stopped_;
}

void Executor::plan(const Launch& launch) {
    if (!resident_.empty()) fibres_.reset();
    launch_ = &launch;
    stopped_ = false;
    error_.clear();
    clusters_.clear();
    vacant_.clear();
    resident_.clear();
    live_threads_ = idle_polls_ = 0;
    grid_workspace_ = {};

    const format::Node& node = launch.node;
    cluster_size_ =
        launch.kernel.cluster_size[0] != 0 ? launch.kernel.cluster_size : Dim3{std::max(node.cluster_blocks, 1U), 1, 1};
    for (size_t axis = 0; axis < 3; ++axis) {
        if (launch.grid[axis] % cluster_size_[axis] != 0) {
            throw Error(Error::Kind::program,
                        fmt::format("the grid ({}) of {} isn't a whole number of clusters ({})",
                                    fmt::join(launch.grid, ","), describe(node), fmt::join(cluster_size_, ",")));
        }
        cluster_grid_[axis] = launch.grid[axis] / cluster_size_[axis];
    }
    if (node.cooperative && volume(launch.grid) * launch.block_threads() > most_cooperative_threads) {
        throw Error(Error::Kind::program, fmt::format("{} synchronises its grid, so it can have at most {} threads",
                                                      describe(node), most_cooperative_threads));
    }
    lay_out_shared_memory();

    thread_order_.resize(launch.block_threads());
    std::iota(thread_order_.begin(), thread_order_.end(), 0);
    std::shuffle(thread_order_.begin(), thread_order_.end(), random_);
    // Steps of a stride that shares no factor with the count visit every cluster.
    unadmitted_ = volume(cluster_grid_);
    admitted_.assign(unadmitted_, false);
    lowest_unadmitted_ = 0;
    next_cluster_ = random_() % unadmitted_;
    do {
        cluster_stride_ = 1 + random_() % unadmitted_;
    } while (std::gcd(cluster_stride_, unadmitted_) != 1);
}

void Executor::lay_out_shared_memory() {
    shared_layout_.clear();
    shared_bytes_ = 0;
    const auto place = [&](uint32_t slot, uint64_t bytes, uint64_t alignment) {
        // A gap keeps a pointer to the end of one array from looking like the start of the next.
        const uint64_t offset = round_up(shared_bytes_ + (checker_ ? 64 : 0), std::max<uint64_t>(alignment, 16));
        shared_layout_.push_back({slot, offset, bytes});
        shared_bytes_ = offset + bytes;
    };
    const std::vector<Variable>& variables = launch_->code.shared;
    place(reserved_slot, reserved_shared_bytes, 1);
    for (const uint32_t slot : launch_->kernel.shared_slots)
        place(slot, variables[slot].bytes, variables[slot].alignment);
    place(dynamic_slot, launch_->node.shared_bytes, variables[dynamic_slot].alignment);
}

Executor::Cluster& Executor::vacant_cluster() {
    if (!vacant_.empty()) {
        Cluster& cluster = *vacant_.back();
        vacant_.pop_back();
        return cluster;
    }
    Cluster& cluster = clusters_.emplace_back();
    cluster.blocks.resize(volume(cluster_size_));
    const format::Node& node = launch_->node;
    const uint64_t workspace = node.cooperative ? reinterpret_cast<uint64_t>(grid_workspace_.data()) : 0;
    for (Block& block : cluster.blocks) {
        block.cluster = &cluster;
        // Unchecked, a small overrun should spoil only the kernel's own results, as it does on the GPU.
        block.memory.resize(shared_bytes_ + 5 * shared_alignment);
        auto* shared =
            reinterpret_cast<std::byte*>(round_up(reinterpret_cast<uint64_t>(block.memory.data()), shared_alignment));
        block.shared_variables.resize(launch_->code.shared.size());
        for (const SharedPlace& place : shared_layout_) block.shared_variables[place.slot] = shared + place.offset;
        block.registers = {.size = node.block,
                           .grid = launch_->grid,
                           .cluster_size = cluster_size_,
                           .dynamic_shared_bytes = node.shared_bytes,
                           .workspace = {static_cast<uint32_t>(workspace >> 32), static_cast<uint32_t>(workspace)},
                           .shared = shared,
                           .shared_variables = block.shared_variables.data()};
        block.threads.reserve(launch_->block_threads());
        for (uint32_t rank = 0; rank < launch_->block_threads(); ++rank) {
            block.threads.push_back({.block = &block, .index = coordinates(rank, node.block), .rank = rank});
        }
        block.warps.resize(round_up(block.threads.size(), warp_size) / warp_size);
    }
    return cluster;
}

/// Makes one more cluster resident. Blocks that spin wait for earlier ones, since GPUs start blocks in order.
bool Executor::admit(bool lowest_first) {
    if (unadmitted_ == 0) return false;
    uint64_t& index = lowest_first ? lowest_unadmitted_ : next_cluster_;
    while (admitted_[index]) index = (index + (lowest_first ? 1 : cluster_stride_)) % admitted_.size();
    admitted_[index] = true;
    --unadmitted_;

    Cluster& cluster = vacant_cluster();
    const Dim3 cluster_index = coordinates(index, cluster_grid_);
    const uint32_t threads = launch_->block_threads();
    const size_t first = random_() % cluster.blocks.size();
    for (size_t i = 0; i < cluster.blocks.size(); ++i) {
        const size_t rank = (first + i) % cluster.blocks.size();
        Block& block = cluster.blocks[rank];
        Dim3& at = block.registers.index;
        at = coordinates(rank, cluster_size_);
        for (size_t axis = 0; axis < 3; ++axis) at[axis] += cluster_index[axis] * cluster_size_[axis];
        block.id = at[0] + launch_->grid[0] * (at[1] + launch_->grid[1] * at[2]);
        block.live = block.unstarted = threads;
        block.spare = 0;
        block.next_start = random_() % threads;
        for (Warp& warp : block.warps) warp = {.live = ~0U};
        if (threads % warp_size != 0) block.warps.back().live = (1U << threads % warp_size) - 1;
        for (Barrier& barrier : block.barriers) barrier.arrived = barrier.trues = 0;
        std::memset(block.registers.shared, garbage, shared_bytes_);
        if (checker_) checker_->begin_block(block.id, block.registers.shared, shared_layout_);
        resident_.push_back(&block);
    }
    cluster.live = threads * cluster.blocks.size();
    cluster.arrived = 0;
    ++cluster.phase;
    live_threads_ += cluster.live;
    idle_polls_ = 0;
    return true;
}

void Executor::retire(Cluster& cluster) {
    for (const Block& block : cluster.blocks) {
        if (checker_) checker_->end_block(block.id);
    }
    vacant_.push_back(&cluster);
}

/// Runs one thread until it waits, or many to their ends. False if none can ever go on.
bool Executor::step() {
    if (idle_polls_ > 4 * live_threads_ + 64) {
        for (Block* block : resident_) converge(*block);
        if (live_threads_ < most_spinning_threads) admit(true);
        if (idle_polls_ > std::min(patience, patience_per_thread * live_threads_)) return false;
    }
    for (size_t tried = 0; tried < resident_.size(); ++tried) {
        Block& block = *resident_.front();
        polled_ = false;
        const bool ran = take_turn(block);
        if (block.live == 0) {
            resident_.pop_front();
            if (block.cluster->live == 0) retire(*block.cluster);
        } else if ((polled_ || !ran) && resident_.size() > 1) {
            resident_.pop_front();
            resident_.push_back(&block);
        }
        if (ran) return true;
    }
    return false;
}

bool Executor::take_turn(Block& block) {
    if (block.unstarted > 0) {
        fibres_.start();
        return true;
    }
    if (block.ready.empty() && !converge(block)) return false;
    Thread& thread = *block.ready.front();
    block.ready.pop_front();
    enter(thread);
    fibres_.resume(thread.fibre);
    return true;
}

void Executor::work() {
    Block& block = *resident_.front();
    const auto run = launch_->kernel.run;
    while (block.unstarted > 0) {
        --block.unstarted;
        if (++block.next_start == thread_order_.size()) block.next_start = 0;
        Thread& thread = block.threads[thread_order_[block.next_start]];
        thread.last_access = 0;
        enter(thread);
        run(launch_->arguments);
        leave(thread);
    }
}

void Executor::enter(Thread& thread) {
    thread_ = &thread;
    registers.thread = thread.index;
    registers.rank = thread.rank;
    registers.block = &thread.block->registers;
}

void Executor::leave(Thread& thread) {
    Block& block = *thread.block;
    Cluster& cluster = *block.cluster;
    block.warps[thread.rank / warp_size].live &= ~(1U << thread.rank % warp_size);
    --block.live;
    --cluster.live;
    --live_threads_;
    idle_polls_ = 0;
    if (block.waiting > 0 || cluster.arrived > 0) after_exit(thread);
}

/// Returns once the running thread has been woken, and its turn has come.
void Executor::wait(SiteIndex site) {
    thread_->site = site;
    thread_->fibre = fibres_.current();
    fibres_.suspend();
}

void Executor::wake(Thread& thread) {
    thread.waiting = false;
    --thread.block->waiting;
    thread.block->ready.push_back(&thread);
}

void Executor::poll(SiteIndex site, uint64_t address, uint64_t value) {
    auto& recent = thread_->recent_polls;
    const uint64_t seen = address * 0x9e3779b97f4a7c15 + value;
    if (std::find(recent.begin(), recent.end(), seen) != recent.end()) {
        ++idle_polls_;
    } else {
        idle_polls_ = 0;
        std::shift_right(recent.begin(), recent.end(), 1);
        recent[0] = seen;
    }
    polled_ = true;
    thread_->block->ready.push_back(thread_);
    wait(site);
}

void Executor::record_error(SiteIndex site, const std::string& message, const Thread& thread) {
    stopped_ = true;
    if (checker_) {
        checker_->report(true, site, message, id_of(thread));
    } else {
        error_ = launch_->report(site, "error", message, id_of(thread));
    }
}

void Executor::record_deadlock() {
    for (const Block* block : resident_) {
        if (block->ready.empty()) continue;
        const Thread& thread = *block->ready.front();
        return record_error(thread.site, "deadlock: this thread spins on a value that no other changes", thread);
    }
    const std::vector<Thread>& threads = resident_.front()->threads;
    const Thread& thread = *std::find_if(threads.begin(), threads.end(), [](const Thread& one) { return one.waiting; });
    record_error(thread.site, "deadlock: this thread waits for others that are waiting elsewhere", thread);
}

void Executor::record_fault() {
    const auto [signal, address] = fibres_.fault();
    const uint64_t below_stack = fibres_.current()->stack.address() - address;
    std::string message =
        "the kernel reached code that is undefined, such as the end of a function that must return a value";
    if (signal == SIGSEGV && below_stack < (uint64_t{1} << 20)) {
        message = "the kernel overflowed its stack";
    } else if (signal == SIGSEGV || signal == SIGBUS) {
        message = fmt::format("illegal or misaligned memory access at {:#x}{}", address,
                              checker_ ? "" : "; 'cgc check' shows where");
    }
    record_error(0, message, *thread_);
}

/// Leaves the running thread for good. Nothing on its stack is destroyed.
void Executor::abandon() {
    stopped_ = true;
    fibres_.suspend();
}

void Executor::fail(SiteIndex site, const char* what, const char* detail) {
    record_error(site, std::string(what) + (detail ? detail : ""), *thread_);
    abandon();
}

}  // namespace cgc::cpu
