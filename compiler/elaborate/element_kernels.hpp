// The shape of a generated kernel that has one thread, or one trip of a thread, for each of `cgc_count` elements.
#pragma once

#include <string>

#include "compiler/elaborate/operators.hpp"

namespace cgc::elaborate {

inline constexpr uint32_t element_threads = 256;

/// What stands before the statement for element `cgc_e`. Threads stride where only the device knows the count.
inline std::string for_each_element(bool strides) {
    const std::string threads = std::to_string(element_threads) + "L";
    return "long cgc_e = blockIdx.x * " + threads + " + threadIdx.x; " +
           (strides ? "for (; cgc_e < cgc_count; cgc_e += gridDim.x * " + threads + ")" : "if (cgc_e < cgc_count)");
}

inline Expr blocks_for_elements(Builder& builder, Expr count, SourceRange where) {
    constexpr int64_t enough_for_any_gpu = 1024;
    if (builder.exprs.known(count) == Known::device) return builder.exprs.integer(enough_for_any_gpu);
    const TypeRef& type = type_of(ScalarType::i64);
    return apply_function(builder, "ceil_div", {{type, {count}}, {type, {builder.exprs.integer(element_threads)}}},
                          where)
        .expr();
}

}  // namespace cgc::elaborate
