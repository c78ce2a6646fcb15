// Feeds the .cg parser any bytes. It must not crash, and everything that it returns must point into them.
#include <cstdlib>

#include "grammar/syntax.hpp"

namespace {

void check(const cgc::syntax::Node& node, std::string_view source) {
    if (source.substr(node.begin, node.text.size()) != node.text) std::abort();
    uint32_t previous_end = node.begin;
    for (const cgc::syntax::Node& child : node.children) {
        if (child.begin < previous_end || child.end() > node.end()) std::abort();
        previous_end = child.end();
        check(child, source);
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view source(reinterpret_cast<const char*>(data), size);
    for (const auto goal : {cgc::syntax::Goal::file, cgc::syntax::Goal::expression}) {
        const cgc::syntax::Parsed parsed = cgc::syntax::parse(source, goal);
        if (parsed.errors.empty()) check(parsed.tree, source);
        for (const cgc::syntax::SyntaxError& error : parsed.errors) {
            if (error.begin > error.end || error.end > size) std::abort();
        }
    }
    return 0;
}
