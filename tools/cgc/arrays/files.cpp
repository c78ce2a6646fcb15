#include "tools/cgc/arrays/files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cgc/error.hpp>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

namespace cgc::arrays {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const std::string& path, int cause) {
    const bool machine = cause == ENOSPC || cause == EDQUOT || cause == EIO || cause == EFBIG;
    throw Error(machine ? Error::Kind::machine : Error::Kind::program,
                fmt::format("can't {} '{}': {}", action, path, std::strerror(cause)));
}

bool write_all(const fs::path& path, std::string_view contents) {
    std::FILE* file = std::fopen(path.c_str(), "wb");
    if (!file) return false;
    const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
    return std::fclose(file) == 0 && written;
}

}  // namespace

std::string read_file(const std::string& path) {
    const auto close = [](std::FILE* file) { std::fclose(file); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
    if (!file) fail("read", path, errno);
    std::string contents;
    char chunk[65536];
    while (const size_t count = std::fread(chunk, 1, sizeof chunk, file.get())) contents.append(chunk, count);
    if (std::ferror(file.get())) fail("read", path, errno);
    return contents;
}

void write_file(const std::string& path, std::string_view contents) {
    std::error_code missing;
    const fs::file_status status = fs::status(path, missing);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
        if (!write_all(path, contents)) fail("write", path, errno);
        return;
    }
    // Through a symbolic link, it is the file behind the link that is replaced.
    const fs::path target = fs::exists(status) ? fs::canonical(path) : fs::path(path);
    const fs::path draft = target.parent_path() / fmt::format(".cgc-{}.tmp", getpid());
    if (!write_all(draft, contents) || std::rename(draft.c_str(), target.c_str()) != 0) {
        const int cause = errno;
        std::remove(draft.c_str());
        fail("write", path, cause);
    }
}

std::string extension_of(const std::string& path) {
    std::string extension = fs::path(path).extension();
    for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return extension;
}

}  // namespace cgc::arrays
