#include "compiler/support/diagnostics.hpp"

#include <fmt/format.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Unicode.h>

#include <algorithm>

namespace cgc {
namespace {

constexpr std::string_view bold = "1", red = "1;31", green = "1;32", magenta = "1;35", cyan = "1;36";

/// Text that is safe to send to a terminal, and the columns that it takes there.
struct Shown {
    std::string text;
    size_t width = 0;

    void append(std::string_view bytes) {
        constexpr size_t tab_stop = 4;
        while (!bytes.empty()) {
            const std::string_view character = bytes.substr(0, llvm::getNumBytesForUTF8(bytes[0]));
            const int columns = bytes[0] == '\t' ? -1 : llvm::sys::unicode::columnWidthUTF8(character);
            const std::string stand_in = bytes[0] == '\t' ? std::string(tab_stop - width % tab_stop, ' ')
                                                          : fmt::format("<{:02X}>", static_cast<uint8_t>(bytes[0]));
            text += columns >= 0 ? character : stand_in;
            width += columns >= 0 ? columns : stand_in.size();
            bytes.remove_prefix(columns >= 0 ? character.size() : 1);
        }
    }
};

struct Renderer {
    const Sources& sources;
    bool colour;

    std::string paint(std::string_view style, const std::string& text) const {
        return colour ? fmt::format("\x1b[{}m{}\x1b[0m", style, text) : text;
    }

    /// The range's first line, cut short if it is very long, with a caret and tildes under the range.
    std::string excerpt(SourceRange range) const {
        constexpr size_t context = 120;
        const std::string_view file = sources.text(range.file);
        const size_t caret = std::min<size_t>(range.begin, file.size());
        const size_t line_break = file.substr(0, caret).find_last_of("\r\n");
        const size_t after_mark = file.starts_with("\xef\xbb\xbf") ? std::min<size_t>(3, caret) : 0;
        const size_t line_begin = line_break == std::string_view::npos ? after_mark : line_break + 1;
        const size_t line_end = std::min(file.find_first_of("\r\n", caret), file.size());
        const size_t begin = caret - std::min(caret - line_begin, context), end = std::min(line_end, caret + context);
        const size_t marked_end = std::clamp<size_t>(range.end, caret, end);

        Shown line;
        line.append(begin > line_begin ? "..." : "");
        line.append(file.substr(begin, caret - begin));
        std::string marks = std::string(line.width, ' ') + "^";
        line.append(file.substr(caret, marked_end - caret));
        marks.resize(std::max(marks.size(), line.width), '~');
        line.append(file.substr(marked_end, end - marked_end));
        line.append(end < line_end ? "..." : "");

        const std::string number = fmt::format("{:5}", sources.position(range).line);
        return fmt::format("{} | {}\n{:{}} | {}\n", number, line.text, "", number.size(), paint(green, marks));
    }

    std::string entry(SourceRange range, const std::string& severity, std::string_view style,
                      const std::string& message) const {
        Shown shown;
        shown.append(message);
        return fmt::format("{} {} {}\n{}", paint(bold, sources.describe(range) + ":"), paint(style, severity + ":"),
                           severity == "note" ? shown.text : paint(bold, shown.text),
                           range.file != 0 ? excerpt(range) : "");
    }
};

}  // namespace

std::string did_you_mean(std::string_view name, const std::vector<std::string>& names) {
    // As in Clang, up to a third of the letters may be wrong. Swapping two counts as two.
    unsigned limit = name.size() < 3 ? 0 : std::max<unsigned>((name.size() + 2) / 3, name.size() > 3 ? 2 : 1);
    std::string suggestion;
    for (const std::string& candidate : names) {
        const unsigned distance = llvm::StringRef(name).edit_distance_insensitive(candidate, true, limit + 1);
        if (candidate == name || distance > limit) continue;
        suggestion = fmt::format("; did you mean '{}'?", candidate);
        if (distance == 0) break;
        limit = distance - 1;
    }
    return suggestion;
}

std::string counted(size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void reject(SourceRange range, std::string message, std::vector<Note> notes) {
    throw Rejection{{{range, std::move(message), std::move(notes)}}};
}

void Diagnostics::report(Diagnostic diagnostic) {
    // Nobody reads further, and each is compared with all before it.
    constexpr size_t most = 100;
    if (diagnostics_.size() >= most && (diagnostic.is_warning || has_errors())) return;
    const bool repeats = std::ranges::any_of(diagnostics_, [&](const Diagnostic& earlier) {
        return earlier.range == diagnostic.range && earlier.is_warning == diagnostic.is_warning &&
               (earlier.range.file != 0 || earlier.message == diagnostic.message);
    });
    if (!repeats) diagnostics_.push_back(std::move(diagnostic));
}

void Diagnostics::report(const Rejection& rejection) {
    for (const Diagnostic& diagnostic : rejection.diagnostics) report(diagnostic);
}

bool Diagnostics::has_errors() const { return !std::ranges::all_of(diagnostics_, &Diagnostic::is_warning); }

std::string Diagnostics::render(const Sources& sources, bool colour) const {
    const Renderer renderer{sources, colour};
    std::string text;
    for (const Diagnostic& diagnostic : diagnostics_) {
        text += diagnostic.is_warning ? renderer.entry(diagnostic.range, "warning", magenta, diagnostic.message)
                                      : renderer.entry(diagnostic.range, "error", red, diagnostic.message);
        for (const Note& note : diagnostic.notes) text += renderer.entry(note.range, "note", cyan, note.message);
    }
    return text;
}

}  // namespace cgc
