// The HTML report: the graph coloured by time, above a timeline of the last launch and the table.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "runtime/profiler/picture.hpp"
#include "runtime/profiler/summary.hpp"

namespace cgc::profiler {
namespace {

constexpr int margin = 14;
constexpr int timeline_width = 1140;
constexpr size_t most_bars = 20000;

constexpr const char* style = R"(
body { font: 14px system-ui, sans-serif; color: #1c2330; max-width: 1180px; margin: 24px auto; padding: 0 16px }
h1 small, .key { color: #5b6575; font-weight: normal } h2 { margin: 28px 0 4px; font-size: 17px } p { margin: 6px 0 }
.scroll { overflow: auto; max-height: 560px; border: 1px solid #d8dde5; border-radius: 6px }
svg { display: block; font-size: 12px } .critical { stroke: #1c2330; stroke-width: 2 }
.tick { stroke: #e3e7ed } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 5px 8px; text-align: right; white-space: nowrap; border-bottom: 1px solid #e3e7ed }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 160px }
)";

class Report {
public:
    explicit Report(const Profile& profile)
        : profile_(profile), summary_(summarise(profile)), usages_(profile.nodes.size()) {
        for (const NodeRun& run : profile.runs) {
            if (!run.node) continue;
            hottest_ns_ = std::max(hottest_ns_, usages_[*run.node].total_ns += run.work_ns());
            ++usages_[*run.node].runs;
        }
        for (const NodeRun* run : summary_.critical_path) {
            if (run->node) usages_[*run->node].critical = true;
        }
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
        section("Timeline", "The last launch. A thin bar is a kernel that has started early, and waits.", timeline());
        section("By name", "Times are in microseconds. Shared memory is static + dynamic bytes.", table());
        return text + "</html>\n";
    }

private:
    struct Usage {
        uint64_t total_ns = 0;
        uint64_t runs = 0;
        bool critical = false;
    };

    std::string colour(std::optional<uint32_t> node) const {
        if (!node || usages_[*node].runs == 0) return "#eef0f4";
        const double heat = static_cast<double>(usages_[*node].total_ns) / hottest_ns_;
        return fmt::format("hsl({:.0f},92%,{:.0f}%)", 50 - 44 * heat, 86 - 22 * heat);
    }

    std::string graph() const {
        const double launches = std::max(summary_.launches, 1U);
        std::vector<Box> boxes;
        for (const ProfiledNode& node : profile_.nodes) {
            const Usage& usage = usages_[node.info.index];
            std::string measure = kind_name(node.info.kind);
            if (usage.runs > 0) measure = fmt::format("{:.2f} us", usage.total_ns / launches / 1000);
            if (usage.runs > launches) measure += fmt::format(" in {:g} runs", usage.runs / launches);
            boxes.push_back({node.info, node.dependencies, measure, colour(node.info.index), usage.critical});
        }
        return picture(boxes);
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
            const double wait = runs[i].wait_ns * width / span;
            const double x = margin + (runs[i].start_ns - runs[0].start_ns) * width / span + wait;
            const double length = std::max(runs[i].work_ns() * width / span, 0.5);
            const uint32_t y = 26 + 26 * rows[i];
            if (runs[i].wait_ns != 0) {
                text += fmt::format(
                    "<g><title>{}\nwaits {:.2f} us</title><rect x={:.1f} y={} width={:.1f} height=4 fill='#b8c0cc' "
                    "/></g>",
                    escaped(runs[i].name), runs[i].wait_ns / 1000.0, x - wait, y + 9, wait);
            }
            text +=
                fmt::format("<g><title>{}\n{:.2f} us</title><rect {}x={:.1f} y={} width={:.1f} height=22 fill='{}' />",
                            escaped(runs[i].name), runs[i].work_ns() / 1000.0,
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
    std::vector<Usage> usages_;
    uint64_t hottest_ns_ = 1;
};

}  // namespace
}  // namespace cgc::profiler

std::string cgc::Profile::html() const { return profiler::Report(*this).page(); }
