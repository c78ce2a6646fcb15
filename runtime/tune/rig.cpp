#include "runtime/tune/rig.hpp"

#include <fmt/format.h>

#include <cstring>

#include "runtime/core/device.hpp"
#include "runtime/format/tolerance.hpp"

namespace cgc::tune {
namespace {

using format::Scalar;
using format::ScalarType;
using Bytes = std::vector<std::byte>;

/// Runs of the unoptimised plan after its first, which show what varies by itself.
constexpr int repeats = 2;
/// So few runs understate how far it can vary.
constexpr double room_for_variation = 8;

struct Difference {
    double most = 0;
    size_t at = 0;  ///< A value's index.
    Scalar found, expected;
};

/// Of lanes, or of a struct's bytes.
Difference greatest_difference(const format::ElementType& element, const Bytes& found, const Bytes& expected) {
    constexpr size_t chunk = 4096;
    const ScalarType type = element.scalar.value_or(ScalarType::u8);
    const size_t size = format::size_of(type);
    Difference difference;
    for (size_t start = 0; start < found.size() && std::isfinite(difference.most); start += chunk) {
        const size_t end = std::min(start + chunk, found.size());
        if (std::memcmp(&found[start], &expected[start], end - start) == 0) continue;
        for (size_t at = start; at < end; at += size) {
            const Scalar a = Scalar::from_bytes(type, &found[at]), b = Scalar::from_bytes(type, &expected[at]);
            if (const double own = format::disagreement(a, b); own > difference.most)
                difference = {own, at / size, a, b};
        }
    }
    return difference;
}

/// The same for any order of the elements.
size_t unordered_hash(const format::ElementType& element, const Bytes& bytes) {
    size_t sum = 0;
    for (size_t at = 0; at < bytes.size(); at += element.size)
        sum += std::hash<std::string_view>()({reinterpret_cast<const char*>(&bytes[at]), element.size});
    return sum;
}

std::string text_of(Scalar value) {
    if (format::is_floating(value.type)) return fmt::format("{:.8g}", value.as_double());
    return format::is_signed(value.type) ? fmt::to_string(value.as_integer()) : fmt::to_string(value.bits);
}

}  // namespace

Rig::~Rig() {
    try {
        restore(false);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device has failed, which its next use will say
    }
}

Stopwatch Rig::load(const Program& program, bool is_default) {
    const auto graph = std::make_shared<Graph>(instantiate_(program));
    if (!device_) {
        take_reference(*graph);
    } else {
        for (const Output& output : outputs_) {
            if (graph->address(output.parameter.name) != output.address)
                throw Error(Error::Kind::usage, fmt::format("'{}' is bound to another array", output.parameter.name));
        }
        run(*graph);
        for (Output& output : outputs_) check(output, is_default);
    }
    return [this, graph] {
        restore(true);
        if (remembers_) graph->reset();
        const double seconds = graph->device().time([&] { graph->launch(); });
        graph->synchronize();
        return seconds;
    };
}

void Rig::take_reference(Graph& graph) {
    graph.nodes();  // Throws if an argument is missing.
    device_ = graph.device();
    const format::Image& image = graph.program().image();
    // The compiler's own counters are state too. Their names have a space, which none of the user's can.
    remembers_ = std::ranges::any_of(image.variants.front().buffers, [](const format::Buffer& buffer) {
        return buffer.kind == format::BufferKind::variable ||
               (buffer.kind == format::BufferKind::state && buffer.name.find(' ') == std::string::npos);
    });
    for (const format::Parameter& array : image.parameters) {
        if (array.kind < format::ParameterKind::out) continue;
        size_t bytes = array.type.size;
        for (const int64_t extent : graph.shape(array.name)) bytes *= extent;
        Output output{.parameter = array, .address = graph.address(array.name), .tolerance = tolerance_};
        output.first.resize(bytes);
        output.first = download(output);
        if (array.kind == format::ParameterKind::inout && !array.host)
            output.first_on_device.emplace(*device_, bytes).upload(output.first.data(), bytes);
        outputs_.push_back(std::move(output));
    }
    run(graph);
    for (Output& output : outputs_) output.expected = download(output);
    for (int repeat = 0; repeat < repeats; ++repeat) {
        if (remembers_) {
            // Nothing resets its `__device__` variables.
            Graph fresh = instantiate_(graph.program());
            run(fresh);
        } else {
            run(graph);
        }
        for (Output& output : outputs_) allow_for(output, download(output));
    }
    for (const Output& output : outputs_) {
        if (output.comparison == Output::Comparison::in_place && output.tolerance == tolerance_) continue;
        notes_.push_back(fmt::format("'{}' varies from run to run even at -O0, so it {}", output.parameter.name,
                                     output.comparison == Output::Comparison::none ? "isn't compared"
                                     : output.comparison == Output::Comparison::unordered
                                         ? "is compared in any order"
                                         : fmt::format("may differ by {:.2g}", output.tolerance)));
    }
}

void Rig::allow_for(Output& output, const Bytes& again) {
    const format::ElementType& type = output.parameter.type;
    const double variation = room_for_variation * greatest_difference(type, again, output.expected).most;
    if (output.comparison == Output::Comparison::none || (std::isfinite(variation) && variation <= output.tolerance))
        return;
    if (output.comparison == Output::Comparison::in_place && variation < 1) {
        output.tolerance = variation;
    } else {
        // As where atomics hand out its slots.
        const bool is_shuffled = unordered_hash(type, again) == unordered_hash(type, output.expected);
        output.comparison = is_shuffled ? Output::Comparison::unordered : Output::Comparison::none;
    }
}

void Rig::check(Output& output, bool is_default) {
    if (output.comparison == Output::Comparison::none) return;
    const std::string& name = output.parameter.name;
    const format::ElementType& type = output.parameter.type;
    const Bytes found = download(output);
    if (output.comparison == Output::Comparison::unordered) {
        if (unordered_hash(type, found) == unordered_hash(type, output.expected)) return;
        throw Error(Error::Kind::program, fmt::format("'{}' has other elements than at -O0", name));
    }
    const Difference difference = greatest_difference(type, found, output.expected);
    if (format::agree(difference.found, difference.expected, output.tolerance)) return;
    if (!type.scalar && is_default) {
        output.comparison = Output::Comparison::none;
        notes_.push_back(fmt::format(
            "'{}' holds structs, whose bytes differ from -O0's by default, perhaps in padding or rounding, so it "
            "isn't compared",
            name));
        return;
    }
    throw Error(Error::Kind::program, fmt::format("'{}' has {} at {}, and -O0 has {}", name, text_of(difference.found),
                                                  difference.at, text_of(difference.expected)));
}

void Rig::restore(bool only_inout) {
    for (const Output& output : outputs_) {
        if (output.first.empty() || (only_inout && output.parameter.kind != format::ParameterKind::inout)) continue;
        const void* first = output.first_on_device ? output.first_on_device->data() : output.first.data();
        device_->backend().copy(const_cast<void*>(output.address), first, output.first.size());
    }
}

/// What a graph keeps for its next launch shows only in that one's results.
void Rig::run(Graph& graph) {
    for (int launch = 0; launch < (remembers_ ? 2 : 1); ++launch) {
        restore(false);
        graph.launch();
        graph.synchronize();
    }
}

Bytes Rig::download(const Output& output) const {
    Bytes bytes(output.first.size());
    if (!bytes.empty()) device_->backend().copy(bytes.data(), output.address, bytes.size());
    return bytes;
}

}  // namespace cgc::tune
