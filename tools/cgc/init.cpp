// `cgc init`.
#include <fmt/format.h>

#include <cgc/error.hpp>
#include <filesystem>

#include "compiler/compile.hpp"
#include "runtime/jit/cache.hpp"
#include "tools/cgc/arrays/files.hpp"
#include "tools/cgc/commands.hpp"
#include "tools/cgc/progress.hpp"

namespace cgc::command {
namespace {

namespace fs = std::filesystem;

/// The file is the user's to edit, so one that exists may hold their work.
void refuse_to_replace(const std::string& path) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored))
        throw Error(Error::Kind::usage,
                    fmt::format("'{}' exists, and wasn't overwritten; name another file with -o", path));
}

std::string import_path(const Options& options) {
    std::error_code ignored;
    const fs::path folder = fs::absolute(options.output.empty() ? "-" : options.output).parent_path();
    const fs::path file = fs::absolute(options.request.path);
    // A link to the file stays one, since its includes are looked for beside it.
    return (fs::proximate(file.parent_path(), folder, ignored) / file.filename()).lexically_normal();
}

}  // namespace

int init_command(const Options& options) {
    format::Request request = cache::for_these_gpus(options.request);
    request.values = options.values;
    if (!signature::names_cuda_file(request))
        throw Error(Error::Kind::usage, fmt::format("init needs a CUDA source file, not '{}'", request.path));
    const signature::Starter starter = [&] {
        const Progress progress("reading " + request.path);
        return make_starter(request, import_path(options));
    }();
    fmt::print(stderr, "{}", starter.warnings);
    FILE* const messages = options.output == "-" ? stderr : stdout;
    if (!starter.listing.empty())
        fmt::print(messages, "These functions launch kernels; only main calls those with a *.\n{}", starter.listing);
    if (starter.name.empty()) {
        fmt::print(messages, "To write a graph for one: cgc init {} --function NAME\n", request.path);
        return options.output.empty() ? 0 : throw Error(Error::Kind::usage, "-o needs --function here");
    }
    if (options.output == "-") {
        fmt::print("{}", starter.text);
        return 0;
    }
    const std::string path = options.output.empty() ? starter.name + ".cg" : options.output;
    refuse_to_replace(path);
    arrays::write_file(path, starter.text);
    std::string arguments;
    for (const std::string& name : starter.needed_values) arguments += fmt::format(" {}=…", name);
    for (const std::string& folder : request.include_directories) arguments += " -I" + folder;
    for (const std::string& definition : request.definitions) arguments += " -D" + definition;
    fmt::print("Wrote {}. {}: cgc explain {}{}\n", path, starter.is_complete ? "Next" : "Once it is mended", path,
               arguments);
    return 0;
}

}  // namespace cgc::command
