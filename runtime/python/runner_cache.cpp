#include "runtime/python/runner_cache.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgc::python {
namespace {

// The runners that were used longest ago go when there are this many, or their temporaries take this share of memory.
constexpr size_t most_runners = 256;
constexpr uint64_t memory_share = 8;
constexpr uint64_t most_cpu_bytes = uint64_t{2} << 30;

/// Host code's allocations may be among the state.
uint64_t temporary_bytes(const Runner& runner) {
    const format::Variant& variant = runner.program.image().variants.front();
    return variant.temporary_bytes + variant.state_bytes;
}

/// The ranks of an NCCL call must record it together, so none may replace such a runner by itself.
bool communicates(const Runner& runner) {
    const auto is_nccl = [](const format::Extern& declared) { return declared.name.starts_with("nccl_"); };
    return runner.device != cpu && std::ranges::any_of(runner.program.image().externs, is_nccl);
}

}  // namespace

std::shared_ptr<Runner> RunnerCache::find(Arguments& arguments, const Placement& placement, int64_t alignment,
                                          const Make& make) {
    Integers key;
    if (!is_instance_) {
        key = {alignment, placement.device, placement.context.green_id};
        for (size_t i = 0; i < arguments.parameters.size(); ++i) {
            if (arguments.parameters[i].kind == format::ParameterKind::fixed_size) key.push_back(arguments.sizes[i]);
        }
        if (placement.capture.graph) return for_capture(std::move(key), placement, make);
    }
    const auto found = runners_.find(key);
    std::shared_ptr<Runner> runner = found != runners_.end() ? found->second : communicating(key, arguments);
    if (!runner) runner = add(key, placement, make);
    runner->last_use = ++calls_;
    return runner;
}

std::shared_ptr<Runner> RunnerCache::for_capture(Integers key, const Placement& placement, const Make& make) {
    key.insert(key.end(), {static_cast<int64_t>(placement.capture.id), reinterpret_cast<intptr_t>(placement.stream)});
    std::erase_if(captured_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Runner> runner = captured_[key].lock();
    if (!runner) runner = make();
    captured_[key] = runner;
    return runner;
}

/// The one whose key differs only in its alignment, which comes first, and which may differ from rank to rank.
std::shared_ptr<Runner> RunnerCache::communicating(const Integers& key, const Arguments& arguments) const {
    if (is_instance_) return nullptr;
    for (const auto& [other, runner] : runners_) {
        if (!std::equal(key.begin() + 1, key.end(), other.begin() + 1) || !communicates(*runner)) continue;
        if (other[0] <= key[0]) return runner;
        arguments.refuse(
            fmt::format("an array is aligned to {0} bytes, and earlier calls to {1}. One rank can't compile a "
                        "graph that uses NCCL again by itself; pass alignment={0} to cgc.jit on every rank",
                        key[0], other[0]));
    }
    return nullptr;
}

std::shared_ptr<Runner> RunnerCache::add(const Integers& key, const Placement& placement, const Make& make) {
    const std::shared_ptr<Runner> made = make();
    // Another thread may have made one meanwhile.
    const auto [entry, is_new] = runners_.emplace(key, made);
    std::shared_ptr<Runner> runner = entry->second;
    if (is_new && is_instance_) home_ = {placement.framework, placement.device};
    placement.require_device(runner->device);
    evict_for(*runner);
    return runner;
}

std::vector<std::shared_ptr<Runner>> RunnerCache::all() const {
    std::vector<std::shared_ptr<Runner>> runners;
    runners.reserve(runners_.size());
    for (const auto& [key, runner] : runners_) runners.push_back(runner);
    return runners;
}

void RunnerCache::evict_for(const Runner& added) {
    const uint64_t most_bytes =
        added.device == cpu ? most_cpu_bytes : added.graph->device().info().memory_bytes / memory_share;
    // Freeing a runner lets other threads in, so this list keeps them until the map is in order.
    auto newest_first = all();
    std::ranges::sort(newest_first, std::greater(), [](const auto& runner) { return runner->last_use; });
    uint64_t bytes = temporary_bytes(added);
    size_t count = 1;
    for (const auto& runner : newest_first) {
        if (runner.get() == &added || runner->device != added.device) continue;
        if (!runner->is_gone()) {
            bytes += temporary_bytes(*runner);
            if ((++count <= most_runners && bytes <= most_bytes) || communicates(*runner)) continue;
        }
        std::erase_if(runners_, [&](const auto& entry) { return entry.second == runner; });
    }
}

void RunnerCache::clear() {
    const auto freed = all();
    runners_.clear();
    home_.reset();
}

}  // namespace cgc::python
