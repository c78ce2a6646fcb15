// Seed it with tests/data/*.cgb.
#include <cgc/error.hpp>
#include <cstdlib>

#include "runtime/core/evaluator.hpp"
#include "runtime/format/envelope.hpp"

namespace {

using namespace cgc::format;

void read(std::string_view bytes) {
    Image image;
    try {
        image = deserialize(std::as_bytes(std::span(bytes)), "input");
    } catch (const cgc::Error&) {
        return;
    }
    for (const Variant& variant : image.variants) {
        cgc::core::Evaluator(variant.expressions).update([](const Expression& leaf) { return leaf.index; });
    }
    const std::string written = serialize(image);
    if (serialize(deserialize(std::as_bytes(std::span(written)), "output")) != written) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    read(bytes);
    // With a new checksum, so that mutations reach what lies behind it.
    read(seal(bytes.substr(std::min(size, seal("").size()))));
    return 0;
}
