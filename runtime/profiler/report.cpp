// The HTML report: the graph coloured by time, above a timeline of the last launch and the table.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "runtime/profiler/summary.hpp"

namespace cgc::profiler {
namespace {

constexpr int box_width = 160;
constexpr int box_height = 42;
constexpr int column_width = 200;
constexpr int row_height = 62;
constexpr int margin = 14;
constexpr int timeline_width = 1140;
constexpr size_t most_bars = 20000;

constexpr const char* style = R"(
body { font: 14px system-ui, sans-serif; color: #1c2330; max-width: 1180px; margin: 24px auto; padding: 0 16px }
h1 small, .key { color: #5b6575; font-weight: normal } h2 { margin: 28px 0 4px; font-size: 17px } p { margin: 6px 0 }
.scroll { overflow: auto; max-height: 560px; border: 1px solid #d8dde5; border-radius: 6px }
svg { display: block; font-size: 12px } path { fill: none; stroke: #9aa3b2 } .box { stroke: #9aa3b2 }
.critical { stroke: #1c2330; stroke-width: 2 } .body { fill: none; stroke: #4a78c2; stroke-dasharray: 5 3 }
.tick { stroke: #e3e7ed } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 5px 8px; text-align: right; white-space: nowrap; border-bottom: 1px solid #e3e7ed }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 160px }
)";

std::string escaped(std::string_view text) {
    std::string result;
    for (const char c : text) result += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
    return result;
}

std::string shortened(const std::string& text, size_t length) {
    return escaped(text.size() <= length ? text : text.substr(0, length - 1) + "…");
}

class Report {
public:
    explicit Report(const Profile& profile)
        : profile_(profile), summary_(summarise(profile)), places_(profile.nodes.size()) {
        for (const NodeRun& run : profile.runs) {
            if (!run.node) continue;
            hottest_ns_ = std::max(hottest_ns_, places_[*run.node].total_ns += run.duration_ns);
            ++places_[*run.node].runs;
        }
        for (const NodeRun* run : summary_.critical_path) places_[*run->node].critical = true;
        size_t next = 0;
        lay_out(next, -1, 0);
    }

    std::string page() const {
        std::string text = fmt::format(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<title>{0}: cgc "
            "profile</title>\n<style>{1}</style>\n"
            "<h1>{0} <small>on {2}</small></h1>\n",
            escaped(profile_.graph), style, escaped(profile_.device));
        for (const std::string& remark : remarks(profile_, summary_)) text += "<p>" + escaped(remark) + "</p>\n";
        const auto section = [&](const char* title, const char* key, const std::string& content) {
            text += fmt::format("<h2>{}</h2>\n<p class=key>{}</p>\n<div class=scroll>{}</div>\n", title, key, content);
        };
        section("Graph",
                "Time for each launch; redder is longer. The critical path is outlined. Point at a node for more.",
                graph());
        section("Timeline", "The last launch.", timeline());
        section("By name", "Times are in microseconds. Shared memory is static + dynamic bytes.", table());
        return text + "</html>\n";
    }

private:
    struct Place {
        int column = 0;
        int row = 0;
        int last_column = 0;  ///< Of its bodies, if it has any.
        int last_row = 0;
        uint64_t total_ns = 0;
        uint64_t runs = 0;
        bool critical = false;
    };

    /// Puts each node of one list right of its dependencies, and a body right of its conditional node.
    void lay_out(size_t& next, int parent, int first_column) {
        while (next < places_.size() && profile_.nodes[next].info.parent == parent) {
            const size_t index = next++;
            Place& place = places_[index];
            place.column = first_column;
            for (const uint32_t dependency : profile_.nodes[index].dependencies) {
                place.column = std::max(place.column, places_[dependency].last_column + 1);
            }
            // A conditional node starts below everything in the columns that its bodies may need.
            const bool has_bodies = profile_.nodes[index].info.kind >= NodeInfo::Kind::if_else;
            free_rows_.resize(std::max<size_t>(free_rows_.size(), place.column + 1));
            place.row = *std::max_element(free_rows_.begin() + place.column,
                                          has_bodies ? free_rows_.end() : free_rows_.begin() + place.column + 1);
            place.row = std::max(place.row, parent < 0 ? 0 : places_[parent].row);
            place.last_column = place.column;
            place.last_row = place.row;
            lay_out(next, index, place.column + 1);
            for (size_t inner = index + 1; inner < next; ++inner) {
                place.last_column = std::max(place.last_column, places_[inner].last_column);
                place.last_row = std::max(place.last_row, places_[inner].last_row);
            }
            for (int column = place.column; column <= place.last_column; ++column)
                free_rows_[column] = place.last_row + 1;
        }
    }

    static int x_of(int column) { return margin + column * column_width; }
    static int y_of(int row) { return margin + row * row_height; }

    std::string colour(std::optional<uint32_t> node) const {
        if (!node || places_[*node].runs == 0) return "#eef0f4";
        const double heat = static_cast<double>(places_[*node].total_ns) / hottest_ns_;
        return fmt::format("hsl({:.0f},92%,{:.0f}%)", 50 - 44 * heat, 86 - 22 * heat);
    }

    std::string node_shape(const ProfiledNode& node) const {
        const Place& place = places_[node.info.index];
        const int x = x_of(place.column);
        const int y = y_of(place.row);
        const double launches = std::max(summary_.launches, 1U);
        std::string measure = kind_name(node.info.kind);
        if (place.runs > 0) measure = fmt::format("{:.2f} us", place.total_ns / launches / 1000);
        if (place.runs > launches) measure += fmt::format(" in {:g} runs", place.runs / launches);
        std::string text = fmt::format(
            "<g><title>{} {}: {}\nlines {}\n{}</title><rect class='box{}' x={} y={} width={} height={} rx=5 fill='{}' "
            "/>"
            "<text x={} y={} font-weight=600>{}</text><text x={} y={}>{}</text></g>\n",
            kind_name(node.info.kind), node.info.index, escaped(node.info.name), fmt::join(node.info.lines, ", "),
            measure, place.critical ? " critical" : "", x, y, box_width, box_height, colour(node.info.index), x + 8,
            y + 17, shortened(node.info.name, 20), x + 8, y + 33, measure);
        if (place.last_column > place.column) {
            text +=
                fmt::format("<rect class=body x={} y={} width={} height={} rx=8 />\n", x - 7, y - 7,
                            x_of(place.last_column) - x + box_width + 14, y_of(place.last_row) - y + box_height + 14);
        }
        return text;
    }

    std::string graph() const {
        std::string edges;
        std::string boxes;
        for (const ProfiledNode& node : profile_.nodes) {
            const Place& to = places_[node.info.index];
            const auto edge = [&](int from_x, int from_row) {
                const int from_y = y_of(from_row) + box_height / 2;
                const int to_y = y_of(to.row) + box_height / 2;
                const int to_x = x_of(to.column);
                edges += fmt::format("<path d='M{0} {1}C{2} {1} {3} {4} {5} {4}m-5 -3l5 3l-5 3' />\n", from_x, from_y,
                                     from_x + 25, to_x - 25, to_y, to_x);
            };
            for (const uint32_t dependency : node.dependencies) {
                const Place& from = places_[dependency];
                edge(x_of(from.last_column) + box_width + (from.last_column > from.column ? 7 : 0), from.row);
            }
            if (node.dependencies.empty() && node.info.parent >= 0) {
                edge(x_of(places_[node.info.parent].column) + box_width, places_[node.info.parent].row);
            }
            boxes += node_shape(node);
        }
        const int rows = free_rows_.empty() ? 0 : *std::max_element(free_rows_.begin(), free_rows_.end());
        return fmt::format("<svg width={} height={}>\n{}{}</svg>", x_of(free_rows_.size()) - margin, y_of(rows), edges,
                           boxes);
    }

    std::string timeline() const {
        if (profile_.runs.empty()) return "";
        auto first = std::find_if(profile_.runs.begin(), profile_.runs.end(),
                                  [&](const NodeRun& run) { return run.launch == profile_.runs.back().launch; });
        const size_t count = profile_.runs.end() - first;
        const std::vector<NodeRun> runs(first, first + std::min(count, most_bars));
        const std::vector<uint32_t> rows = timeline_rows(runs);
        const std::set<const NodeRun*> critical(summary_.critical_path.begin(), summary_.critical_path.end());
        double span = 1;
        for (const NodeRun& run : runs) span = std::max<double>(span, run.end_ns() - runs[0].start_ns);
        // Wide enough to tell the runs apart.
        const double width = std::max<double>(timeline_width, 4.0 * runs.size());
        const int height = 36 + 26 * (*std::max_element(rows.begin(), rows.end()) + 1);

        std::string text = fmt::format("<svg width={:.0f} height={}>\n", width + 2 * margin, height);
        double step = std::pow(10, std::ceil(std::log10(span * 90 / width)));
        for (const double finer : {step / 2, step / 5}) step = finer * width / span >= 90 ? finer : step;
        for (int tick = 0; tick * step < span; ++tick) {
            const double x = margin + tick * step * width / span;
            text += fmt::format("<path class=tick d='M{0:.1f} 0V{1}' /><text x={0:.1f} dx=3 y=16>{2:g} us</text>\n", x,
                                height, tick * step / 1000);
        }
        for (size_t i = 0; i < runs.size(); ++i) {
            const double x = margin + (runs[i].start_ns - runs[0].start_ns) * width / span;
            const double length = std::max(runs[i].duration_ns * width / span, 0.5);
            const uint32_t y = 26 + 26 * rows[i];
            text +=
                fmt::format("<g><title>{}\n{:.2f} us</title><rect {}x={:.1f} y={} width={:.1f} height=22 fill='{}' />",
                            escaped(runs[i].name), runs[i].duration_ns / 1000.0,
                            length > 12 && critical.contains(&first[i]) ? "class=critical " : "", x, y, length,
                            colour(runs[i].node));
            if (length > 36)
                text += fmt::format("<text x={:.1f} y={}>{}</text>", x + 4, y + 15,
                                    shortened(runs[i].name, (length - 8) / 7));
            text += "</g>\n";
        }
        text += "</svg>";
        return count > most_bars
                   ? text + fmt::format("<p>The first {} of {} runs. The trace has them all.</p>", most_bars, count)
                   : text;
    }

    std::string table() const {
        std::string text = "<table>\n";
        const char* tag = "th";
        for (const auto& row : table_cells(profile_, summary_)) {
            text += "<tr>";
            for (const std::string& cell : row) text += fmt::format("<{0}>{1}</{0}>", tag, escaped(cell));
            text += "</tr>\n";
            tag = "td";
        }
        return text + "</table>";
    }

    const Profile& profile_;
    Summary summary_;
    std::vector<Place> places_;
    std::vector<int> free_rows_;  ///< By column.
    uint64_t hottest_ns_ = 1;
};

}  // namespace
}  // namespace cgc::profiler

std::string cgc::Profile::html() const { return profiler::Report(*this).page(); }
