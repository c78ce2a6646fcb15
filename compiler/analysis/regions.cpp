#include "compiler/analysis/regions.hpp"

#include "compiler/analysis/linear.hpp"

namespace cgc::analysis {
namespace {

using ir::Dimension;

bool same_owner_by_strides(const Region& a, const Region& b) {
    if (a.owners.is_point() && a.owners == b.owners) return true;
    // One owner's bytes fit any stride.
    const Wide signed_stride = a.owners.is_point() ? b.stride : a.stride;
    const auto offset_of = [&](const Region& region) {
        return region.offset + Interval::point((region.stride - signed_stride) * region.owners.low);
    };
    if (a.base != b.base || (!b.owners.is_point() && b.stride != signed_stride) || signed_stride == 0) return false;

    // Two owners meet if their offsets differ by about a multiple of the stride, and by no more than they are apart.
    const Wide stride = signed_stride < 0 ? -signed_stride : signed_stride, period = gcd(a.period, b.period);
    const Interval owners = a.owners.hull(b.owners), difference = offset_of(a) - offset_of(b);
    const Wide farthest = stride * (owners.high - owners.low), phase = offset_of(a).low - offset_of(b).low;
    const auto occurs_in = [&](Interval range) {
        range = range.intersect(difference);
        if (range.empty() || period == 0) return !range.empty();
        return ir::ceil_div(range.low - phase, period) <= ir::floor_div(range.high - phase, period);
    };
    return !occurs_in({stride - a.size + 1, farthest + b.size - 1}) &&
           !occurs_in({-farthest - a.size + 1, -stride + b.size - 1});
}

/// Whether a byte that both touch has one coordinate in both.
bool measure_alike(const Dimension& a, const Dimension& b) {
    if (a.origin != b.origin || a.unit != b.unit) return false;
    if (a.period == b.period) return true;
    if (!a.period.is_constant() || !b.period.is_constant() || a.unit != ir::Sum{1}) return false;
    return Interval{0, gcd(a.period.constant, b.period.constant) - 1}.contains(a.coordinates.hull(b.coordinates));
}

bool force_equal_digits(const Dimension& a, const Dimension& b) {
    const Wide stride = a.stride < 0 ? -a.stride : a.stride;
    return a.digit == b.digit && a.stride == b.stride && a.base == b.base && measure_alike(a, b) &&
           Interval{1 - stride, stride - 1}.contains(a.offset - b.offset);
}

/// No stride leads from one rectangle to the next, so only dimensions keep them apart.
std::optional<Region> in_rectangles(const ir::Graph& graph, const Region& element, const Share& share) {
    const Wide stride = element.stride;
    if (stride <= 0 || graph.exprs.as_integer(element.base) != 0) return std::nullopt;
    const Wide origin = ir::floor_div(element.offset.low, stride) * stride;
    const Interval own = element.offset + Interval{-origin, element.size - 1 - origin};
    if (own.high >= stride) return std::nullopt;

    const Wide row = share.pitch * stride, band = share.rows * row, bands = share.grid[1 - share.axis];
    Region region{.base = element.base,
                  .offset = element.offset + Interval{0, band * bands - stride},
                  .size = element.size,
                  .owners = {0, share.grid[0] * share.grid[1] - 1}};
    region.dimensions.push_back({.digit = bands > 1 ? static_cast<uint32_t>(share.axis) : 0,
                                 .origin = {origin},
                                 .period = {row},
                                 .stride = share.length * stride,
                                 .offset = own + Interval{0, (share.length - 1) * stride},
                                 .coordinates = {0, row - 1}});
    if (bands == 1) return region;
    region.radices = {{share.grid[0]}};
    region.dimensions.push_back({.digit = static_cast<uint32_t>(1 - share.axis),
                                 .origin = {origin},
                                 .stride = band,
                                 .offset = own + Interval{0, band - stride},
                                 .coordinates = {0, band * bands - 1}});
    return region;
}

}  // namespace

bool conflict(const Touch& a, const Touch& b) {
    if (!a.access->writes && !b.access->writes) return false;
    if (!a.buffer || !b.buffer) return true;
    return a.buffer == b.buffer && ir::may_meet({a.begin, a.end, a.stripes}, {b.begin, b.end, b.stripes});
}

bool same_owner(const Region& a, const Region& b) {
    if (same_owner_by_strides(a, b)) return true;
    if (a.radices != b.radices) return false;
    std::vector<bool> is_equal(a.radices.size() + 1);
    for (const Dimension& first : a.dimensions) {
        for (const Dimension& second : b.dimensions) {
            if (force_equal_digits(first, second)) is_equal[first.digit] = true;
        }
    }
    return std::ranges::count(is_equal, false) == 0;
}

Share share_of(const ir::Graph& graph, const ir::Sequence& sequence, const ir::Node& step) {
    const auto* own = std::get_if<ir::Sequence>(&step.work);
    if (!own || own->elements.pitch == 0) return {own ? own->elements.share : 0};
    const ir::Elements& elements = own->elements;
    const auto blocks = [&](int axis) { return graph.exprs.as_integer(sequence.shape.grid[axis]).value_or(0); };
    return {elements.share, elements.pitch, elements.rounds, elements.share_axis, {blocks(0), blocks(1)}};
}

std::optional<Region> in_shares(const ir::Graph& graph, Region place, const Share& share) {
    if (share.pitch != 0) return in_rectangles(graph, place, share);
    if (place.stride < 0) return std::nullopt;
    place.offset.high += place.stride * (share.length - 1);
    place.period = gcd(place.period, share.length > 1 ? place.stride : 0);
    place.stride *= share.length;
    place.radices.clear();
    place.dimensions.clear();
    place.owners = {ir::floor_div(place.owners.low, share.length), ir::floor_div(place.owners.high, share.length)};
    return place;
}

ir::Effect effect_of(const Touch& touch, bool writes) {
    ir::Effect effect{*touch.buffer, touch.begin, touch.end, writes};
    if (!touch.stripes.empty()) effect.patches = {{touch.begin, touch.end, touch.stripes}};
    return effect;
}

}  // namespace cgc::analysis
