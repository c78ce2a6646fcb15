// The runners of one cgc.Function or cgc.Graph: which of them serves a call, and when each is freed.
#pragma once

#include <functional>
#include <map>

#include "runtime/python/placement.hpp"

namespace cgc::python {

class RunnerCache {
public:
    using Make = std::function<std::shared_ptr<Runner>()>;

    /// An instance has one runner, made by its first call.
    explicit RunnerCache(bool is_instance) : is_instance_(is_instance) {}

    /// `make` is called if there is none for these sizes, this place and arrays of this alignment.
    std::shared_ptr<Runner> find(Arguments& arguments, const Placement& placement, int64_t alignment, const Make& make);
    /// Empty but for an instance that has been called.
    const std::optional<Home>& home() const { return home_; }
    std::vector<std::shared_ptr<Runner>> all() const;
    /// Frees the runners, each once its work is done.
    void clear();

private:
    std::shared_ptr<Runner> for_capture(Integers key, const Placement& placement, const Make& make);
    std::shared_ptr<Runner> communicating(const Integers& key, const Arguments& arguments) const;
    std::shared_ptr<Runner> add(const Integers& key, const Placement& placement, const Make& make);
    void evict_for(const Runner& added);

    bool is_instance_;
    std::optional<Home> home_;
    std::map<Integers, std::shared_ptr<Runner>> runners_;
    /// A capture has runners of its own, which belong to its CUDA graph, since that may be replayed at any time.
    std::map<Integers, std::weak_ptr<Runner>> captured_;
    uint64_t calls_ = 0;
};

}  // namespace cgc::python
