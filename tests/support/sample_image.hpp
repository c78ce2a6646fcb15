#pragma once

#include "runtime/format/image.hpp"

namespace cgc::test {

/// A valid image with something in every table, and no device code.
inline format::Image sample_image() {
    using namespace format;
    const ElementType size{"int64_t", 8, 8, ScalarType::i64}, real{"float", 4, 4, ScalarType::f32};
    const Argument pointer{8, {{0, 1}}};
    const Node kernel{.name = "k",
                      .lines = {3, 4},
                      .effects = {{0, 0, 16, true}},
                      .arguments = {pointer, {8, {{0, 2}}}},
                      .block = {32, 2, 1},
                      .shared_bytes = 64,
                      .cluster_blocks = 2,
                      .cooperative = true};
    Node second = kernel;
    second.dependencies = {{0, true}};
    Variant variant{.modules = {{"source", std::string("c\0de", 4)}},
                    .kernels = {{0, "&k", "_Z1k"}},
                    .variables = {{0, "&v", "v"}},
                    .expressions = {{Op::parameter, ScalarType::i64},
                                    {Op::address, ScalarType::u64},
                                    {Op::condition, ScalarType::u64},
                                    {Op::constant, ScalarType::i64, 0, 3},
                                    {Op::less, ScalarType::boolean, 0, 0, {0, 3}}},
                    .buffers = {{"x", BufferKind::argument, 1, 0, 16, 4}, {"t", BufferKind::temporary, 0, 16, 16, 4}},
                    .requirements = {{4, "a.cg:1:1: too large"}},
                    .nodes = {kernel,
                              second,
                              {.kind = NodeKind::while_loop, .dependencies = {{1}}, .bodies = {{kernel}}},
                              {.kind = NodeKind::memcpy, .destination = 1, .source = 1},
                              {.kind = NodeKind::host, .arguments = {pointer}}},
                    .condition_count = 1,
                    .temporary_bytes = 32};
    return {.name = "sample",
            .parameters = {{"n", ParameterKind::bounded_size, size, false, {}, std::vector<std::byte>(8), 4},
                           {"x", ParameterKind::out, real, false, {0}}},
            .extents = {{Op::parameter, ScalarType::i64}},
            .externs = {{"f", true, {{"p", ParameterKind::in, real, true}}}},
            .variants = {variant}};
}

}  // namespace cgc::test
