// Runs the programs that were built beside the tests.
#pragma once

#include <sys/wait.h>

#include <cstdio>
#include <filesystem>
#include <string>

#include "tests/support/scratch.hpp"
#include "tools/cgc/arrays/files.hpp"

namespace cgc::test {

struct Finished {
    int status;  ///< -1 after a signal.
    std::string out;
    std::string err;
};

inline std::string shell_quoted(const std::string& text) {
    std::string result = "'";
    for (const char letter : text) result += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    return result + "'";
}

/// `command` starts with the program's name, and runs in `folder`.
inline Finished run_in(const Scratch& folder, const std::string& command) {
    const Scratch streams;
    const std::string programs = std::filesystem::canonical("/proc/self/exe").parent_path();
    const std::string line = "cd " + shell_quoted(folder / "") + " && exec >" + shell_quoted(streams / "out") + " 2>" +
                             shell_quoted(streams / "err") + " && exec " + shell_quoted(programs) + "/" + command;
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor): the tests' own text
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, arrays::read_file(streams / "out"),
            arrays::read_file(streams / "err")};
}

}  // namespace cgc::test
