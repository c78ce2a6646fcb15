// The externs of cgc/blas.cg and cgc/blas_fp8.cg.
#include "runtime/libraries/catalogue.hpp"
#include "runtime/libraries/product.hpp"

namespace cgc::libraries {
namespace {

template <class T>
using Factor = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
constexpr cudaDataType cuda_type() {
    if (std::is_same_v<T, E4m3>) return CUDA_R_8F_E4M3;
    if (std::is_same_v<T, E5m2>) return CUDA_R_8F_E5M2;
    if (std::is_same_v<T, Bfloat>) return CUDA_R_16BF;
    return sizeof(T) == 2 ? CUDA_R_16F : sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;
}

/// Of matrices that the product sees as [rows][columns].
template <class T>
Matrices strided(const T* data, int64_t rows, int64_t columns, bool transposed, int64_t pitch, int64_t stride) {
    if (transposed) std::swap(rows, columns);
    return {data, cuda_type<T>(), sizeof(T), rows, columns, pitch, stride, transposed};
}

template <class T>
Matrices dense(const T* data, int64_t rows, int64_t columns, bool transposed) {
    return strided(data, rows, columns, transposed, transposed ? rows : columns, rows * columns);
}

bool is_dense(const Matrices& matrices, int64_t batch) {
    return (matrices.rows == 1 || matrices.pitch == matrices.columns) &&
           (batch == 1 || matrices.stride == matrices.rows * matrices.columns);
}

/// From the first element to the last.
Array span_of(const char* name, const Matrices& matrices, int64_t batch) {
    const auto [data, type, size, rows, columns, pitch, stride, transposed, scale] = matrices;
    const bool is_empty = rows == 0 || columns == 0;
    if (!is_empty && pitch < columns) {
        refuse(std::string("the rows of '") + name + "' have " + std::to_string(columns) + " elements, but are only " +
               std::to_string(pitch) + " apart");
    }
    return {name, static_cast<const std::byte*>(data),
            is_empty ? 0 : ((batch - 1) * stride + (rows - 1) * pitch + columns) * size};
}

Activation activation_numbered(int number) {
    if (number < 0 || number > static_cast<int>(Activation::gelu))
        refuse("'activation' is " + std::to_string(number) + ", but must be 0 for none, 1 for ReLU or 2 for GELU");
    return static_cast<Activation>(number);
}

void multiply(const Call& call, Product p) {
    if (p.batch == 0 || p.c.rows == 0 || p.c.columns == 0) return;
    if (p.batch == 1) p.a.stride = p.b.stride = p.c.stride = 0;
    if (p.batch > 1 && p.c.stride == 0) refuse("the matrices of 'c' may not overlap each other");
    const Array result = span_of("c", p.c, p.batch);
    const bool has_no_gaps = is_dense(p.c, p.batch);
    for (const auto& [name, factor] : {std::pair("a", p.a), std::pair("b", p.b)}) {
        const Array span = span_of(name, factor, p.batch);
        // Blocks of one matrix lie in each other's gaps.
        if (span.address == result.address || (has_no_gaps && is_dense(factor, p.batch))) result.require_apart(span);
    }
    if (p.bias && has_no_gaps) {
        const int64_t size = p.bias_type == p.c.type ? p.c.element_size : sizeof(Bfloat);
        result.require_apart({"bias", static_cast<const std::byte*>(p.bias), p.c.columns * size});
    }
    if (p.terms() == 0 && p.beta == 0 && has_no_gaps && !p.factors && !p.bias)
        return call.zero(const_cast<void*>(p.c.data), result.bytes);
    if (call.on_gpu()) return multiply_on_gpu(call, p);
    multiply_on_cpu(call, p);
}

/// The externs whose factors are of `In`.
template <class In, class Out = In, bool AllowsTf32 = false>
struct Products {
    using F = Factor<In>;

    static void gemm_strided(const Call& call, int64_t batch, int64_t m, int64_t n, int64_t k, F alpha, const In* a,
                             bool transpose_a, int64_t lda, int64_t stride_a, const In* b, bool transpose_b,
                             int64_t ldb, int64_t stride_b, F beta, Out* c, int64_t ldc, int64_t stride_c,
                             const Out* bias, int activation, const F* factors) {
        multiply(call, {.batch = batch,
                        .a = strided(a, m, k, transpose_a, lda, stride_a),
                        .b = strided(b, k, n, transpose_b, ldb, stride_b),
                        .c = strided(c, m, n, false, ldc, stride_c),
                        .alpha = alpha,
                        .beta = beta,
                        .factors = factors,
                        .bias = bias,
                        .activation = activation_numbered(activation),
                        .allows_tf32 = AllowsTf32});
    }

    static Product dense_product(int64_t batch, int64_t m, int64_t n, int64_t k, const In* a, bool transpose_a,
                                 const In* b, bool transpose_b, Out* c) {
        return {.batch = batch,
                .a = dense(a, m, k, transpose_a),
                .b = dense(b, k, n, transpose_b),
                .c = dense(c, m, n, false),
                .allows_tf32 = AllowsTf32};
    }

    static void gemm_batched(const Call& call, int64_t batch, int64_t m, int64_t n, int64_t k, F alpha, const In* a,
                             bool transpose_a, const In* b, bool transpose_b, F beta, Out* c) {
        Product product = dense_product(batch, m, n, k, a, transpose_a, b, transpose_b, c);
        product.alpha = alpha;
        product.beta = beta;
        multiply(call, product);
    }

    static void gemm(const Call& call, int64_t m, int64_t n, int64_t k, F alpha, const In* a, bool transpose_a,
                     const In* b, bool transpose_b, F beta, Out* c) {
        gemm_batched(call, 1, m, n, k, alpha, a, transpose_a, b, transpose_b, beta, c);
    }

    static void matmul_batched(const Call& call, int64_t batch, int64_t m, int64_t n, int64_t k, const In* a,
                               bool transpose_a, const In* b, bool transpose_b, Out* c) {
        gemm_batched(call, batch, m, n, k, 1, a, transpose_a, b, transpose_b, 0, c);
    }

    static void matmul(const Call& call, int64_t m, int64_t n, int64_t k, const In* a, bool transpose_a, const In* b,
                       bool transpose_b, Out* c) {
        gemm_batched(call, 1, m, n, k, 1, a, transpose_a, b, transpose_b, 0, c);
    }

    template <Activation Then>
    static void linear(const Call& call, int64_t m, int64_t n, int64_t k, const In* a, bool transpose_a, const In* b,
                       bool transpose_b, const Out* bias, Out* c) {
        Product product = dense_product(1, m, n, k, a, transpose_a, b, transpose_b, c);
        product.bias = bias;
        product.activation = Then;
        multiply(call, product);
    }

    static void add_to(Catalogue& catalogue) {
        const std::string type = AllowsTf32 ? "tf32" : suffix<In>();
        catalogue.add<matmul>("blas_matmul_" + type);
        catalogue.add<matmul_batched>("blas_matmul_batched_" + type);
        catalogue.add<gemm>("blas_gemm_" + type);
        catalogue.add<gemm_batched>("blas_gemm_batched_" + type);
        catalogue.add<gemm_strided>("blas_gemm_strided_" + type);
        catalogue.add<linear<Activation::none>>("blas_linear_" + type);
        catalogue.add<linear<Activation::relu>>("blas_linear_relu_" + type);
        catalogue.add<linear<Activation::gelu>>("blas_linear_gelu_" + type);
    }
};

/// cuBLASLt adds no floats to a product of FP8.
template <class Out>
using Fp8Bias = std::conditional_t<std::is_same_v<Out, float>, Bfloat, Out>;

template <class A, class B, class Out>
void gemm_fp8(const Call& call, int64_t m, int64_t n, int64_t k, float alpha, const A* a, const float* scale_a,
              const B* b, const float* scale_b, float beta, Out* c, const Fp8Bias<Out>* bias, int activation) {
    if (n % 16 != 0 || k % 16 != 0) refuse("for FP8, 'n' and 'k' must be multiples of 16");
    Product product{.batch = 1,
                    .a = dense(a, m, k, false),
                    .b = dense(b, k, n, true),
                    .c = dense(c, m, n, false),
                    .alpha = alpha,
                    .beta = beta,
                    .bias = bias,
                    .bias_type = cuda_type<Fp8Bias<Out>>(),
                    .activation = activation_numbered(activation)};
    product.a.scale = scale_a;
    product.b.scale = scale_b;
    multiply(call, product);
}

template <class A, class B>
void add_fp8_products(Catalogue& catalogue) {
    const std::string stem = "blas_gemm_" + suffix<A>() + "_" + suffix<B>();
    catalogue.add<gemm_fp8<A, B, Half>, Half>(stem);
    catalogue.add<gemm_fp8<A, B, Bfloat>, Bfloat>(stem);
    catalogue.add<gemm_fp8<A, B, float>, float>(stem);
}

}  // namespace

void add_blas(Catalogue& catalogue) {
    Products<Half>::add_to(catalogue);
    Products<Bfloat>::add_to(catalogue);
    Products<float, float, true>::add_to(catalogue);
    Products<float>::add_to(catalogue);
    Products<double>::add_to(catalogue);
    catalogue.add<Products<Half, float>::gemm_strided>("blas_gemm_strided_f16_f32");
    catalogue.add<Products<Bfloat, float>::gemm_strided>("blas_gemm_strided_bf16_f32");
    add_fp8_products<E4m3, E4m3>(catalogue);
    add_fp8_products<E4m3, E5m2>(catalogue);
    add_fp8_products<E5m2, E4m3>(catalogue);
}

}  // namespace cgc::libraries
