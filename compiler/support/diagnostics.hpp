#pragma once

#include <string>
#include <vector>

#include "compiler/support/sources.hpp"

namespace cgc {

struct Note {
    SourceRange range;
    std::string message;
};

struct Diagnostic {
    SourceRange range;
    std::string message;
    std::vector<Note> notes;
    bool is_warning = false;
};

/// Thrown to abandon the construct at hand. Whoever catches it reports the diagnostics; there are none if the
/// construct only depends on one that has already failed.
struct Rejection {
    std::vector<Diagnostic> diagnostics;
};

[[noreturn]] void reject(SourceRange range, std::string message, std::vector<Note> notes = {});

/// "; did you mean 'x'?" for the closest of some names, or nothing if none is close.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& names);
/// "1 argument", "2 arguments"
std::string counted(size_t count, std::string_view noun);

/// Collects one run's diagnostics. One that repeats an earlier one's place is dropped, since loops and calls visit
/// a statement many times.
class Diagnostics {
public:
    void report(Diagnostic diagnostic);
    void report(const Rejection& rejection);
    bool has_errors() const;
    /// `file:line:column: error: text`, the source line and a caret, for each.
    std::string render(const Sources& sources, bool colour) const;

private:
    std::vector<Diagnostic> diagnostics_;
};

}  // namespace cgc
