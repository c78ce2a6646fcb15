// What the executor does for a thread without involving the others.
#include <fmt/format.h>

#include <cstdio>

#include "runtime/cpu/executor.hpp"
#include "runtime/cpu/heap.hpp"

namespace cgc::cpu {

Space Executor::space_of(SiteIndex /*site*/, uint64_t address) {
    if (fibres_.current()->stack.contains(address)) return Space::local;
    for (const Block& block : thread_->block->cluster->blocks) {
        if (address - reinterpret_cast<uint64_t>(block.registers.shared) < shared_bytes_) return Space::shared;
    }
    for (const Variable& variable : launch_->code.globals) {
        if (variable.constant && address - variable.address < variable.bytes) return Space::constant;
    }
    return Space::global;
}

uint64_t Executor::map_shared(SiteIndex site, uint64_t address, uint32_t block_rank) {
    const std::vector<Block>& blocks = thread_->block->cluster->blocks;
    if (block_rank >= blocks.size()) fail(site, "the cluster has no block of that rank", nullptr);
    const uint64_t offset = address - reinterpret_cast<uint64_t>(thread_->block->registers.shared);
    return reinterpret_cast<uint64_t>(blocks[block_rank].registers.shared) + offset;
}

// Not the time, so that a run can be repeated. It moves fast enough to end a loop that waits on it.
uint64_t Executor::clock(SiteIndex /*site*/) { return ticks_ += 1000; }

int Executor::print(SiteIndex /*site*/, const char* format, const std::byte* arguments) {
    if (!format) return -1;
    int argument_count = 0;
    const std::string text = format_print(format, arguments, argument_count);
    if (prints_) std::fwrite(text.data(), 1, text.size(), stdout);
    return argument_count;
}

uint64_t Executor::allocate(SiteIndex /*site*/, uint64_t bytes) { return Heap::of_process().allocate(bytes); }

void Executor::release(SiteIndex site, uint64_t address) {
    if (address != 0 && !Heap::of_process().release(address))
        fail(site, "this frees memory that isn't allocated", nullptr);
}

void Executor::set_condition(SiteIndex site, uint64_t handle, uint32_t value) {
    if (handle >= conditions_.size()) fail(site, "this is not the handle of a conditional node", nullptr);
    conditions_[handle] = value;
}

void Executor::access(SiteIndex site, uint64_t address, uint64_t bytes, uint32_t alignment, uint32_t flags,
                      uint64_t origin, const std::byte* value) {
    const Mapping& stack = fibres_.current()->stack;
    if (bytes == 0 || stack.contains(address)) return;
    thread_->last_access = site;
    if (const Heap& heap = Heap::of_process(); heap.memory().contains(address) && !heap.is_allocated(address, bytes))
        fail(site, flags & writing ? "write" : "read", " of heap memory that isn't allocated");
    if (address - reinterpret_cast<uint64_t>(grid_workspace_.data()) < sizeof(grid_workspace_)) {
        checker_->ordering().acquire(id_of(*thread_), address);
        if (flags & writing) checker_->ordering().publish(id_of(*thread_), address);
    } else if (!checker_->access(id_of(*thread_), {site, address, bytes, alignment, flags, origin, value})) {
        abandon();
    }
}

void Executor::local_access(SiteIndex site, int64_t offset, uint64_t bytes, uint64_t extent, uint32_t flags) {
    if (bytes == 0 || (bytes <= extent && static_cast<uint64_t>(offset) <= extent - bytes)) return;
    record_error(site,
                 fmt::format("out-of-bounds {} of {} bytes at byte {} of a local variable, which has {}",
                             flags & writing ? "write" : "read", bytes, offset, extent),
                 *thread_);
    abandon();
}

void Executor::fence(SiteIndex /*site*/) { checker_->ordering().fence(id_of(*thread_)); }

void Executor::assume(SiteIndex site, bool condition) {
    if (!condition) fail(site, "the condition of __builtin_assume is false", nullptr);
}

void Executor::compare(SiteIndex site, uint64_t left, uint64_t right) {
    checker_->compare(id_of(*thread_), site, left, right);
}

void Executor::expect(SiteIndex site, bool condition, const char* assumption) {
    if (condition || !checker_) return;
    checker_->report_assumption(id_of(*thread_), site, assumption);
    abandon();
}

void Executor::expect_aligned(SiteIndex site, uint64_t address, uint32_t alignment) {
    if (checker_ && !checker_->expect_aligned(id_of(*thread_), site, address, alignment)) abandon();
}

void Executor::expect_restricted(SiteIndex /*site*/, uint64_t address) {
    if (checker_) checker_->expect_restricted(address);
}

void Executor::expect_spare(SiteIndex /*site*/) { ++thread_->block->spare; }

}  // namespace cgc::cpu
