// A schedule and its text. It holds only choices among legal plans, and what they were made for.
#pragma once

#include <string_view>

#include "runtime/format/compilation.hpp"

namespace cgc::tune {

struct Schedule {
    std::string graph;
    std::string source;                    ///< A digest of the files and the macros.
    std::map<std::string, int64_t> sizes;  ///< Fixed sizes, and the bounds of the others.
    uint32_t architecture = 0;
    std::optional<format::GpuDescription> gpu;
    format::Choices choices;
};

/// Each line of `remarks` becomes a comment.
std::string write_schedule(const Schedule& schedule, std::string_view remarks = "");

/// Throws Error, saying what is wrong with "it". Comments, blank lines and the way that lines end don't matter.
Schedule read_schedule(std::string_view text);

/// `lines`, and their checksum.
std::string sealed(std::string_view lines);

/// Without a byte order mark, blank lines, and white space at the ends of lines.
std::vector<std::string_view> clean_lines(std::string_view text);

/// A name as a schedule spells it: on one line, with single spaces.
std::string one_line(std::string_view name);

/// "coarsen=0 threads=128".
std::string assignments(const std::map<std::string, int64_t>& values);

}  // namespace cgc::tune
