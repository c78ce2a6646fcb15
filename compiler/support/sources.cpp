#include "compiler/support/sources.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace cgc {

std::optional<FileId> Sources::load(const std::string& path, size_t enough) {
    const auto known = std::ranges::find(files_, path, &File::name);
    if (known != files_.end()) return known - files_.begin() + 1;
    std::ifstream stream(path, std::ios::binary);
    if (!stream || std::filesystem::is_directory(path)) return std::nullopt;
    std::string text;
    for (std::array<char, 1 << 14> chunk; stream && text.size() < enough;)
        text.append(chunk.data(), stream.read(chunk.data(), chunk.size()).gcount());
    if (stream.bad()) return std::nullopt;
    return add(path, std::move(text));
}

FileId Sources::add(std::string name, std::string text, uint32_t first_line) {
    File& file = files_.emplace_back(File{std::move(name), std::move(text), first_line, {0}});
    for (size_t i = 0; i < file.text.size(); ++i) {
        const bool ends_line = file.text[i] == '\n' || (file.text[i] == '\r' && file.text[i + 1] != '\n');
        if (ends_line) file.line_starts.push_back(i + 1);
    }
    return files_.size();
}

void Sources::consult(const std::string& folder, const std::string& name) {
    // "/./" marks a path that doesn't move with the project.
    consulted_.insert(name.starts_with('/') ? "/." + name : (std::filesystem::path(folder) / name).string());
}

const std::string& Sources::name(FileId file) const { return files_.at(file - 1).name; }

std::string_view Sources::text(FileId file) const { return files_.at(file - 1).text; }

std::string_view Sources::text(SourceRange range) const {
    return range.file == 0 ? "" : text(range.file).substr(range.begin, range.end - range.begin);
}

LineColumn Sources::position(SourceRange range) const {
    if (range.file == 0) return {};
    const File& file = files_.at(range.file - 1);
    const auto line = std::ranges::upper_bound(file.line_starts, range.begin) - 1;
    return {static_cast<uint32_t>(line - file.line_starts.begin()) + file.first_line, range.begin - *line + 1};
}

SourceRange Sources::range_at(const std::string& path, LineColumn position) {
    const std::optional<FileId> id = load(path);
    if (!id) return {};
    const File& file = files_[*id - 1];
    const uint32_t line = position.line - file.first_line;
    if (line >= file.line_starts.size()) return {};
    const auto begin = std::min<uint32_t>(file.line_starts[line] + std::max(position.column, 1U) - 1, file.text.size());
    return {*id, begin, begin};
}

std::string Sources::describe(SourceRange range) const {
    if (range.file == 0) return "cgc";
    const auto [line, column] = position(range);
    return name(range.file) + ":" + std::to_string(line) + ":" + std::to_string(column);
}

}  // namespace cgc
