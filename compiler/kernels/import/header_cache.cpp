#include "compiler/kernels/import/header_cache.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Support/xxhash.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

namespace cgc::kernels {
namespace {

// An entry is the header, its inputs' names, and three words: the header's size, the inputs' stamp and a checksum.
constexpr size_t word = sizeof(uint64_t);
constexpr size_t trailer = 3 * word;

/// Empty if the user has no cache.
std::string cache_folder() {
    const auto variable = [](const char* name) { return llvm::StringRef(std::getenv(name)).str(); };
    if (const std::string folder = variable("CGC_CACHE_DIR"); !folder.empty()) return folder + "/pch";
    if (const std::string folder = variable("XDG_CACHE_HOME"); !folder.empty()) return folder + "/cgc/pch";
    if (const std::string folder = variable("HOME"); !folder.empty()) return folder + "/.cache/cgc/pch";
    return {};
}

/// Changes whenever one of the files does.
uint64_t stamp(llvm::StringRef names) {
    std::string facts;
    for (const llvm::StringRef name : llvm::split(names, '\0')) {
        llvm::sys::fs::file_status status;
        if (llvm::sys::fs::status(name, status)) continue;
        facts += std::to_string(status.getSize()) + " " +
                 std::to_string(status.getLastModificationTime().time_since_epoch().count()) + " ";
    }
    return llvm::xxh3_64bits(facts);
}

std::string pack(PrecompiledHeader header) {
    std::string entry = std::move(header.bytes);
    const auto append = [&](uint64_t value) {
        entry.resize(entry.size() + word);
        llvm::support::endian::write64le(&entry[entry.size() - word], value);
    };
    const uint64_t size = entry.size();
    const std::string names = llvm::join(header.inputs, llvm::StringRef("\0", 1));
    entry += names;
    append(size);
    append(stamp(names));
    append(llvm::xxh3_64bits(entry));
    return entry;
}

uint64_t trailer_word(llvm::StringRef entry, size_t index) {
    return llvm::support::endian::read64le(entry.end() - trailer + index * word);
}

bool is_usable(llvm::StringRef entry) {
    return entry.size() > trailer && trailer_word(entry, 2) == llvm::xxh3_64bits(entry.drop_back(word)) &&
           trailer_word(entry, 1) == stamp(entry.drop_back(trailer).substr(trailer_word(entry, 0)));
}

/// Keeps the newest few entries, which are about 30 MB each.
void prune(llvm::StringRef folder) {
    constexpr size_t most_entries = 12;
    std::multimap<llvm::sys::TimePoint<>, std::string> entries;
    std::error_code failure;
    for (llvm::sys::fs::directory_iterator at(folder, failure), end; at != end && !failure; at.increment(failure)) {
        if (const auto status = at->status()) entries.emplace(status->getLastModificationTime(), at->path());
    }
    for (; entries.size() > most_entries; entries.erase(entries.begin())) std::remove(entries.begin()->second.c_str());
}

void store(const std::string& path, llvm::StringRef entry) {
    if (llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path), true, llvm::sys::fs::owner_all)) return;
    llvm::consumeError(llvm::writeToOutput(path, [&](llvm::raw_ostream& file) {
        auto& stream = static_cast<llvm::raw_fd_ostream&>(file);
        (stream << entry).flush();
        const std::error_code failure = stream.error();
        stream.clear_error();  // Or its destructor would end the process.
        return llvm::errorCodeToError(failure);
    }));
    prune(llvm::sys::path::parent_path(path));
}

std::unique_ptr<llvm::MemoryBuffer> load_or_make(const std::string& key,
                                                 const std::function<PrecompiledHeader()>& make) {
    const std::string folder = cache_folder();
    const std::string path = folder + "/" + llvm::utohexstr(llvm::xxh3_64bits(key), true, 16) + ".pch";
    if (!folder.empty()) {
        auto file = llvm::MemoryBuffer::getFile(path, false, false);
        if (file && is_usable((*file)->getBuffer())) return std::move(*file);
    }
    const std::string entry = pack(make());
    if (!folder.empty()) store(path, entry);
    return llvm::MemoryBuffer::getMemBufferCopy(entry);
}

}  // namespace

std::string_view cached_header(const std::string& key, const std::function<PrecompiledHeader()>& make) {
    static std::mutex mutex;
    static std::map<std::string, std::unique_ptr<llvm::MemoryBuffer>> entries;
    const std::lock_guard lock(mutex);
    std::unique_ptr<llvm::MemoryBuffer>& entry = entries[key];
    if (!entry) entry = load_or_make(key, make);
    return entry->getBuffer().take_front(trailer_word(entry->getBuffer(), 0));
}

}  // namespace cgc::kernels
