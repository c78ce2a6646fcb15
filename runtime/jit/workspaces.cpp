#include "runtime/jit/workspaces.hpp"

#include <algorithm>
#include <list>
#include <mutex>

namespace cgc::cache {
namespace {

/// Each takes tens to hundreds of megabytes.
constexpr size_t most_workspaces = 4;

std::mutex mutex;

/// The newest first. They are never destroyed at exit, when the compiler's library may have been already.
std::list<IdleWorkspace>& workspaces() {
    static auto* const all = new std::list<IdleWorkspace>;
    return *all;
}

}  // namespace

IdleWorkspace take_workspace(std::string name) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(workspaces(), name, &IdleWorkspace::name);
    if (found == workspaces().end()) return {std::move(name)};
    IdleWorkspace taken = std::move(*found);
    workspaces().erase(found);
    return taken;
}

void keep_workspace(IdleWorkspace idle) {
    IdleWorkspace oldest;  // It is destroyed once the lock is free.
    const std::lock_guard lock(mutex);
    workspaces().push_front(std::move(idle));
    if (workspaces().size() <= most_workspaces) return;
    oldest = std::move(workspaces().back());
    workspaces().pop_back();
}

}  // namespace cgc::cache
