// The compiler's workspaces for the programs that were compiled last, so that a new size needn't parse them again.
#pragma once

#include "runtime/format/compiler_entry.hpp"

namespace cgc::cache {

/// By each file's portable name.
using Fingerprints = std::map<std::string, std::string>;

struct IdleWorkspace {
    std::string name;
    std::unique_ptr<format::Workspace> workspace;
    int64_t started = 0;  ///< When it was made, in nanoseconds.
    Fingerprints inputs;  ///< It may be used only while these are unchanged.
};

/// No other thread gets it until it is kept again. If there is none, only the name is set.
IdleWorkspace take_workspace(std::string name);
void keep_workspace(IdleWorkspace idle);

}  // namespace cgc::cache
