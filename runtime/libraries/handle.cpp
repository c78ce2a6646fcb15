#include "runtime/libraries/handle.hpp"

#include <map>
#include <mutex>

#include "runtime/gpu/driver.hpp"

namespace cgc::libraries {
namespace {

struct Spares {
    std::mutex mutex;
    std::multimap<std::pair<std::string, gpu::ContextId>, void*> by_file_and_context;
};

Spares& spares() {
    // Never destroyed: a static Graph may need it during exit.
    static auto* const once = new Spares;
    return *once;
}

/// Null if there is none.
void* take_spare(const char* file) {
    const std::lock_guard lock(spares().mutex);
    const auto spare = spares().by_file_and_context.extract({file, gpu::current_context_id()});
    return spare ? spare.mapped() : nullptr;
}

}  // namespace

Handle::Handle(const Kind& kind)
    : kind_(kind), library_(SharedLibrary::open(kind.file)), handle_(take_spare(kind.file)) {
    if (!handle_) check(kind.create, library_.call(kind.create, &handle_));
}

Handle::~Handle() {
    // This makes it forget the Graph's stream and workspace.
    library_.call(kind_.set_stream, handle_, CUstream{});
    const std::lock_guard lock(spares().mutex);
    spares().by_file_and_context.emplace(std::pair(kind_.file, gpu::current_context_id()), handle_);
}

void Handle::check(const char* function, int status) const {
    if (status == 0) return;
    throw Error(Error::Kind::machine,
                function + std::string(" failed: ") + library_.call<const char*>(kind_.explain_status, status));
}

}  // namespace cgc::libraries
