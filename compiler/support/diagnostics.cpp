#include "compiler/support/diagnostics.hpp"

#include <algorithm>

namespace cgc {

void reject(SourceRange range, std::string message, std::vector<Note> notes) {
    throw Rejection{{{range, std::move(message), std::move(notes)}}};
}

void Diagnostics::report(Diagnostic diagnostic) {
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

std::string Diagnostics::render(const Sources& sources, bool /*colour*/) const {
    std::string text;
    for (const Diagnostic& diagnostic : diagnostics_) {
        text += sources.describe(diagnostic.range) + (diagnostic.is_warning ? ": warning: " : ": error: ") +
                diagnostic.message + "\n";
        for (const Note& note : diagnostic.notes)
            text += sources.describe(note.range) + ": note: " + note.message + "\n";
    }
    return text;
}

}  // namespace cgc
