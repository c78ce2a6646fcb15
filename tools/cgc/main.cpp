#include <fmt/format.h>

#include <cerrno>
#include <cgc/error.hpp>
#include <cstring>

#include "tools/cgc/commands.hpp"

namespace {

using namespace cgc::command;

const std::vector<Command> commands = {
    {"compile", "Compile a .cg file, or a function of a .cu file, to a CUDA graph; the default",
     takes_level | takes_output | takes_emit | takes_json, compile_command},
    {"run", "Run a .cg or .cgb file, or a function of a .cu file",
     takes_level | takes_output | takes_device | takes_launches | takes_stepwise | takes_json, run_command},
    // At -O1 the kernels run as they were written, and every temporary is in memory.
    {"check", "Run on the CPU, reporting races, bad accesses and uninitialised reads",
     takes_level | takes_output | takes_launches | takes_tolerance, check_command, 1},
    {"explain", "Say what each launch touches, why each edge exists, and what was fused",
     takes_level | takes_output | takes_full, explain_command},
    {"profile", "Measure each node on the GPU",
     takes_level | takes_output | takes_device | takes_launches | takes_counters | takes_json, profile_command},
    {"bench", "Time -O0, -O1 and -O2 side by side, and compare their results",
     takes_device | takes_launches | takes_tolerance | takes_json, bench_command},
    {"tune", "Time candidate plans on the GPU, and write a schedule for the quickest",
     takes_output | takes_device | takes_data | takes_tolerance | takes_json | takes_seconds, tune_command},
    {"init", "List the functions of a .cu file that launch kernels, and write a .cg file for one", takes_output,
     init_command},
};

int report(std::string_view message, cgc::Error::Kind kind) {
    // Diagnostics come with their own place and severity.
    const bool rendered = message.find("error:") != std::string_view::npos;
    fmt::print(stderr, "{}{}{}", rendered ? "" : "cgc: error: ", message, message.ends_with('\n') ? "" : "\n");
    return static_cast<int>(kind);
}

}  // namespace

int main(int argc, char** argv) {
    using Kind = cgc::Error::Kind;
    try {
        const std::optional<Options> options = parse_options({argv + 1, argv + argc}, commands);
        const int status = options ? options->command->run(*options) : 0;
        if (std::fflush(stdout) == 0) return status;
        return report(fmt::format("can't write to standard output: {}", std::strerror(errno)), Kind::machine);
    } catch (const cgc::Error& error) {
        return report(error.what(), error.kind());
    } catch (const std::bad_alloc&) {
        return report("out of host memory", Kind::machine);
    } catch (const std::exception& error) {
        return report(error.what(), Kind::machine);
    }
}
