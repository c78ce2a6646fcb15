// The command line.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/format/compilation.hpp"

namespace cgc::command {

struct Options;

/// What a command takes beyond FILE, NAME=VALUE and the compiler's options.
enum Takes : unsigned {
    takes_level = 1,
    takes_output = 2,
    takes_emit = 4,
    takes_device = 8,
    takes_data = 16,  ///< --link and --seed.
    takes_tolerance = 32,
    takes_json = 64,
    takes_counters = 128,
    takes_stepwise = 256,
    takes_full = 512,
    takes_launches = 1024 | takes_data,
    takes_seconds = 2048,  ///< In place of a schedule.
};

struct Command {
    const char* name;
    const char* summary;
    unsigned takes;
    /// Returns the exit status, or throws Error.
    int (*run)(const Options&);
    int default_level = 2;
};

struct Options {
    const Command* command = nullptr;
    /// FILE and the compiler's options, without the values.
    format::Request request;
    /// Every NAME=VALUE, as typed.
    std::map<std::string, std::string> values;
    std::string output;
    std::string emit = "cgb";
    std::string class_name;
    std::string depfile;
    std::string gpu_file;
    std::string schedule;
    std::string device;
    std::vector<std::string> libraries;
    std::optional<int> launches;
    uint64_t seed = 0;
    double tolerance = 1e-4;
    double seconds = 60;
    bool json = false;
    bool counters = false;
    bool stepwise = false;
    bool full = false;

    bool is_steered() const { return !schedule.empty() || !request.steering.choices.empty(); }
};

/// The first command is the one that needs no name. Gives nothing after --help or --version.
std::optional<Options> parse_options(std::vector<std::string> arguments, const std::vector<Command>& commands);

}  // namespace cgc::command
