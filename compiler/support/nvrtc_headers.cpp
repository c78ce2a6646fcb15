#include "compiler/support/nvrtc_headers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <mutex>

namespace cgc {
namespace {

/// Each takes 100 to 200 MB of the temporary folder's disk.
constexpr size_t most_headers = 3;

/// It is open but has no name, so that it goes when the process does.
using File = std::shared_ptr<FILE>;

std::mutex mutex;
std::list<std::pair<std::string, File>> kept;  // The newest first.

File find(const std::string& key) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(kept, key, [](const auto& entry) -> auto& { return entry.first; });
    return found == kept.end() ? nullptr : found->second;
}

void keep(const std::string& key, const std::string& path) {
    FILE* const file = std::fopen(path.c_str(), "rbe");
    if (!file) return;
    const std::lock_guard lock(mutex);
    std::erase_if(kept, [&](const auto& entry) { return entry.first == key; });
    kept.emplace_front(key, File(file, [](FILE* open) { std::fclose(open); }));
    if (kept.size() > most_headers) kept.pop_back();
}

}  // namespace

std::string_view leading_directives(std::string_view source) {
    size_t end = 0, depth = 0;
    for (std::string_view rest = source; rest.starts_with('#') && !rest.starts_with("#line");) {
        depth += rest.starts_with("#if");
        depth -= rest.starts_with("#endif");
        rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
        if (depth == 0) end = source.size() - rest.size();
    }
    return source.substr(0, end);
}

std::unique_ptr<NvrtcProgram> compile_with_kept_headers(const std::string& source, std::vector<std::string> options,
                                                        const std::vector<std::string>& addresses) {
    const std::string_view directives = leading_directives(source);
    if (directives.find("#include") == std::string_view::npos) return nullptr;
    // The number of threads doesn't matter to the headers.
    std::vector<std::string> parsing = options;
    std::erase_if(parsing, [](const std::string& option) { return option.starts_with("--split-compile"); });
    const std::string key = fmt::format("{}\n{}", fmt::join(parsing, "\n"), directives);

    auto program = std::make_unique<NvrtcProgram>(source);
    const auto compile = [&](const std::string& option) {
        options.push_back(option);
        return program->compile(options, addresses) ? std::move(program) : nullptr;
    };
    if (const File file = find(key)) return compile(fmt::format("--use-pch=/proc/self/fd/{}", fileno(file.get())));

    std::error_code error;
    std::string folder = std::filesystem::temp_directory_path(error) / "cgc-XXXXXX";
    if (error || !mkdtemp(folder.data())) return nullptr;
    const std::string path = folder + "/headers.pch";
    std::unique_ptr<NvrtcProgram> compiled = compile("--create-pch=" + path);
    if (compiled) keep(key, path);
    std::filesystem::remove_all(folder, error);
    return compiled;
}

}  // namespace cgc
