// Everything that the command prints as JSON.
#pragma once

#include <cgc/runtime.hpp>
#include <cmath>
#include <string>
#include <vector>

#include "runtime/format/image.hpp"
#include "runtime/tune/search.hpp"
#include "tools/cgc/arrays/array.hpp"

namespace cgc::command {

/// Of the image's first variant.
std::string graph_json(const format::Image& image);

struct Output {
    std::string name;
    arrays::Array array;
    std::vector<std::string> paths;
};
std::string outputs_json(const Graph& graph, const std::vector<Output>& outputs);

/// One row of a benchmark. Times are in microseconds.
struct Timing {
    std::string name;
    size_t nodes = 0;
    uint64_t temporary_bytes = 0;
    std::vector<double> samples;  ///< Sorted.
    std::vector<std::string> differences;

    double quantile(double fraction) const {
        return samples[std::lround(fraction * static_cast<double>(samples.size() - 1))];
    }
};
std::string timings_json(const Graph& graph, const std::vector<Timing>& levels, const Timing& copy,
                         uint64_t moved_bytes);

std::string tuning_json(const Graph& graph, const tune::Findings& findings, const std::string& path);

}  // namespace cgc::command
