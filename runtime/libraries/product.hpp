// A batch of matrix products in its most general form, which every product of cgc/blas.cg and cgc/blas_fp8.cg is.
#pragma once

#include <library_types.h>

#include "runtime/libraries/call.hpp"

namespace cgc::libraries {

/// Row-major, as they are stored. Distances are in elements.
struct Matrices {
    const void* data;
    cudaDataType type;
    int64_t element_size;
    int64_t rows, columns;
    int64_t pitch;   ///< From one row to the next.
    int64_t stride;  ///< From one matrix to the next.
    bool transposed = false;
    const float* scale = nullptr;  ///< Of FP8 elements.
};

enum class Activation { none, relu, gelu };

/// c = activation(alpha a b + beta c + bias)
struct Product {
    int64_t batch;
    Matrices a, b, c;
    double alpha = 1, beta = 0;
    const void* factors = nullptr;  ///< If given, it holds alpha and beta: doubles if c is of doubles, else floats.
    const void* bias = nullptr;     ///< One for each column of c.
    cudaDataType bias_type = c.type;
    Activation activation = Activation::none;
    bool allows_tf32 = false;

    int64_t terms() const { return a.transposed ? a.rows : a.columns; }
};

// Both take a product with a result that isn't empty.
void multiply_on_cpu(const Call& call, Product product);
void multiply_on_gpu(const Call& call, Product product);

}  // namespace cgc::libraries
