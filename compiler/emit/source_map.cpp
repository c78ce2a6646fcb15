#include "compiler/emit/source_map.hpp"

#include <llvm/ADT/StringExtras.h>

#include <filesystem>
#include <sstream>

#include "compiler/kernels/import/outline.hpp"
#include "compiler/support/nvrtc_headers.hpp"

namespace cgc::emit {
namespace {

/// NVRTC would add the working folder itself, and that may hold a quote too.
std::string without_quotes(const std::string& name) {
    std::error_code ignored;
    std::string path = std::filesystem::absolute(name, ignored);
    if (path.find('"') == std::string::npos) return name;
    std::ranges::replace(path, '"', '_');
    return path;
}

std::string normal(const std::string& name) {
    std::error_code ignored;
    return std::filesystem::absolute(name, ignored).lexically_normal();
}

bool has_word(std::string_view text, std::string_view word) {
    const auto is_in_word = [&](size_t i) { return i < text.size() && (llvm::isAlnum(text[i]) || text[i] == '_'); };
    for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
        if (!is_in_word(at - 1) && !is_in_word(at + word.size())) return true;
    }
    return false;
}

}  // namespace

SourceMap::SourceMap(const std::string& source, Sources& sources)
    : sources_(sources), text_(leading_directives(source)) {
    const llvm::StringRef rest = llvm::StringRef(source).drop_front(text_.size());
    text_ += kernels::line_mark(std::ranges::count(text_, '\n') + 1, without_quotes("cgc.cu"));
    Line next;
    for (const llvm::StringRef line : llvm::split(rest, '\n')) {
        if (const auto mark = numbered_name(line, "#line")) {
            const std::string name = without_quotes(mark->second);
            text_ += kernels::line_mark(mark->first, name);
            files_[normal(name)] = mark->second;
            next = {{}, mark->second, mark->first};
            continue;
        }
        text_.append(line).append("\n");
        if (!next.file.empty()) lines_.push_back({line, next.file, next.number++});
    }
}

SourceRange SourceMap::at(const std::string& file, uint32_t line) const {
    const auto found = files_.find(normal(file));
    return found == files_.end() ? SourceRange{} : sources_.range_at(found->second, {line});
}

SourceRange SourceMap::nearest_to(std::string_view message) const {
    llvm::SmallVector<llvm::StringRef> parts;
    llvm::StringRef(message).split(parts, message.find('"') != std::string_view::npos ? '"' : '\'');
    for (size_t i = 1; i + 1 < parts.size(); i += 2) {
        if (const SourceRange place = first_line_with(parts[i]); place.file != 0) return place;
    }
    // A kernel's copy is no `__global__` function, but takes its sites.
    for (const char* word : {"__global__", "cgc_sites", "__device__"}) {
        if (const SourceRange place = first_line_with(word); place.file != 0) return place;
    }
    return {};
}

SourceRange SourceMap::first_line_with(std::string_view word) const {
    for (const Line& line : lines_) {
        if (word.empty() || !has_word(line.text, word)) continue;
        if (const SourceRange place = sources_.range_at(line.file, {line.number}); place.file != 0) return place;
    }
    return {};
}

std::optional<std::pair<uint32_t, std::string>> numbered_name(std::string_view line, std::string_view keyword) {
    if (!llvm::StringRef(line).ltrim().starts_with(keyword)) return std::nullopt;
    std::istringstream words{std::string(line)};
    std::string word, name;
    uint32_t number = 0;
    char letter = 0;
    if (!(words >> word >> number >> letter) || word != keyword || letter != '"') return std::nullopt;
    while (words.get(letter) && letter != '"') {
        if (letter != '\\' || !words.get(letter)) {
            name += letter;
        } else if (letter >= '0' && letter <= '3') {
            const int second = words.get(), third = words.get();
            name += static_cast<char>((letter - '0') * 64 + (second - '0') * 8 + third - '0');
        } else {
            name += letter == 'n' ? '\n' : letter == 't' ? '\t' : letter;
        }
    }
    return std::pair(number, name);
}

}  // namespace cgc::emit
