// cuBLAS, in terms of cgc/blas.cg: see primitives.cuh. The program may not include its header, so handles are `void*`
// here, and its enums are numbers.

namespace cgc_models {

inline bool is_device_value(double value) { return cgc_when_known(value) == 2; }
/// False unless it is known to hold at compile time.
inline bool surely(bool condition) { return cgc_when_known(condition) == 0 && condition; }

// Handles.

struct Handle {
    int math_mode = 0;
    /// Only to be given back: every pointer knows which side it is on.
    int pointer_mode = 0;
};

/// Of the handles that the application has made, only the one that was last given a mode is remembered. Any other has
/// the default mode, which is the most precise.
inline void* outside_handle = nullptr;
inline Handle outside_state;

inline Handle state_of(void* handle) {
    if (cgc_is_on_host(handle)) return *static_cast<Handle*>(handle);
    return surely(handle == outside_handle) ? outside_state : Handle{};
}

inline Handle& state_to_change(void* handle) {
    if (cgc_is_on_host(handle)) return *static_cast<Handle*>(handle);
    outside_state = state_of(handle);
    outside_handle = handle;
    return outside_state;
}

inline int cublasCreate_v2(void** handle) { return *handle = new Handle, 0; }
inline int cublasDestroy_v2(void* handle) { return cgc_free(handle), 0; }
inline int cublasSetMathMode(void* handle, int mode) { return state_to_change(handle).math_mode = mode, 0; }
inline int cublasGetMathMode(void* handle, int* mode) { return *mode = state_of(handle).math_mode, 0; }
inline int cublasSetPointerMode_v2(void* handle, int mode) { return state_to_change(handle).pointer_mode = mode, 0; }
inline int cublasGetPointerMode_v2(void* handle, int* mode) { return *mode = state_of(handle).pointer_mode, 0; }
inline int cublasSetStream_v2(...) { return 0; }
inline int cublasGetStream_v2(void*, void** stream) { return *stream = nullptr, 0; }
inline int cublasSetWorkspace_v2(...) { return 0; }
inline int cublasSetAtomicsMode(...) { return 0; }
inline const char* cublasGetStatusName(int) { return "CUBLAS_STATUS_SUCCESS"; }
inline const char* cublasGetStatusString(int) { return "success"; }

// Matrix products.

enum Compute { in_16f = 64, in_32f = 68, pedantic_32f, in_64f, pedantic_64f, fast_16f = 74, fast_16bf, fast_tf32 = 77 };

/// Column-major. Distances are in elements.
struct Operand {
    const void* data;
    int type;
    bool transposed;
    long pitch, stride;
};

struct Product {
    long batch, m, n, k;
    double alpha;
    Operand a, b;
    double beta;
    Operand c;
    bool allows_tf32;
    const void* bias = nullptr;
    int activation = 0;

    bool is_dense() const {
        return a.pitch == (a.transposed ? k : m) && b.pitch == (b.transposed ? n : k) && c.pitch == m &&
               (batch == 1 || (a.stride == m * k && b.stride == k * n && c.stride == m * n));
    }
};

inline double factor_at(const void* pointer, int type) {
    if (type == CUDA_R_16F) return __half2float(*static_cast<const __half*>(pointer));
    return type == CUDA_R_64F ? *static_cast<const double*>(pointer) : *static_cast<const float*>(pointer);
}

/// The externs' matrices are row-major, so the operands change places.
template <class Factor>
void multiply_with(const char* dense, const char* strided, const Product& p) {
    const Operand &a = p.a, &b = p.b, &c = p.c;
    if (dense && surely(p.is_dense() && p.alpha == 1 && p.beta == 0 && !p.bias && p.activation == 0)) {
        return cgc_call_library("cgc/blas.cg", dense, p.batch, p.n, p.m, p.k, b.data, b.transposed, a.data,
                                a.transposed, c.data);
    }
    const auto call = [&](double alpha, double beta, const Factor* factors) {
        cgc_call_library("cgc/blas.cg", strided, p.batch, p.n, p.m, p.k, alpha, b.data, b.transposed, b.pitch, b.stride,
                         a.data, a.transposed, a.pitch, a.stride, beta, c.data, c.pitch, c.stride, p.bias, p.activation,
                         factors);
    };
    if (!is_device_value(p.alpha) && !is_device_value(p.beta)) return call(p.alpha, p.beta, nullptr);
    Factor* factors = static_cast<Factor*>(cgc_allocate_device(2 * sizeof(Factor)));
    factors[0] = p.alpha, factors[1] = p.beta;
    call(0, 0, factors);
    cgc_free(factors);
}

inline int multiply(const Product& p) {
    const auto is = [&](int in, int out) { return p.a.type == in && p.b.type == in && p.c.type == out; };
#define CGC_MULTIPLY(FACTOR, SUFFIX) \
    return multiply_with<FACTOR>("blas_matmul_batched_" SUFFIX, "blas_gemm_strided_" SUFFIX, p), 0
    if (is(CUDA_R_32F, CUDA_R_32F) && p.allows_tf32) CGC_MULTIPLY(float, "tf32");
    if (is(CUDA_R_32F, CUDA_R_32F)) CGC_MULTIPLY(float, "f32");
    if (is(CUDA_R_64F, CUDA_R_64F)) CGC_MULTIPLY(double, "f64");
    if (is(CUDA_R_16F, CUDA_R_16F)) CGC_MULTIPLY(float, "f16");
    if (is(CUDA_R_16BF, CUDA_R_16BF)) CGC_MULTIPLY(float, "bf16");
#undef CGC_MULTIPLY
    if (is(CUDA_R_16F, CUDA_R_32F)) return multiply_with<float>(nullptr, "blas_gemm_strided_f16_f32", p), 0;
    if (is(CUDA_R_16BF, CUDA_R_32F)) return multiply_with<float>(nullptr, "blas_gemm_strided_bf16_f32", p), 0;
    return cgc_demand(false, "no ready-made extern multiplies matrices of these types; declare an 'extern graph'"), 0;
}

/// Each of the fast types allows TF32, which is as precise as any of them.
inline bool is_fast(int compute) { return compute == fast_16f || compute == fast_16bf || compute == fast_tf32; }

inline bool allows_tf32(void* handle, int compute) {
    constexpr int tensor_op_math = 1, pedantic_math = 2, tf32_math = 3, without_flags = 15;
    const int mode = state_of(handle).math_mode & without_flags;
    return is_fast(compute) ? mode != pedantic_math
                            : compute == in_32f && (mode == tensor_op_math || mode == tf32_math);
}

inline int gemm(void* handle, int op_a, int op_b, long m, long n, long k, const void* alpha, const void* a, int type_a,
                long lda, long stride_a, const void* b, int type_b, long ldb, long stride_b, const void* beta, void* c,
                int type_c, long ldc, long stride_c, long batch, int compute) {
    const int factors = type_c == CUDA_R_64F ? CUDA_R_64F : compute < in_32f ? CUDA_R_16F : CUDA_R_32F;
    return multiply({batch,
                     m,
                     n,
                     k,
                     factor_at(alpha, factors),
                     {a, type_a, op_a != 0, lda, stride_a},
                     {b, type_b, op_b != 0, ldb, stride_b},
                     factor_at(beta, factors),
                     {c, type_c, false, ldc, stride_c},
                     allows_tf32(handle, compute)});
}

/// A vector is a matrix of one row, whose columns are its step apart.
inline int gemv(int op, long m, long n, const void* alpha, const void* a, long lda, const void* x, long step_x,
                const void* beta, void* y, long step_y, int type) {
    cgc_demand(step_x > 0 && step_y > 0, "a graph's matrix-vector product takes only positive increments");
    return multiply({m > 0 && n > 0,
                     1,
                     op != 0 ? n : m,
                     op != 0 ? m : n,
                     factor_at(alpha, type),
                     {x, type, false, step_x, 0},
                     {a, type, op == 0, lda, 0},
                     factor_at(beta, type),
                     {y, type, false, step_y, 0},
                     false});
}

// Vectors.

/// Has `compute` write a result on the device, and gives its value.
template <class T, class Compute>
T result_of(Compute compute) {
    T* place = static_cast<T*>(cgc_allocate_device(sizeof(T)));
    compute(place);
    const T result = *place;
    return cgc_free(place), result;
}

/// BLAS takes a lone vector for empty unless its step is positive.
inline long length(long n, long step = 1) { return step > 0 ? max(n, 0L) : 0; }

template <class T>
T reduced(const char* name, long n, const void* x, long step) {
    return result_of<T>([&](T* to) { cgc_call_library("cgc/blas.cg", name, length(n, step), x, to, max(step, 0L)); });
}

// `I` is the type of sizes, and `END` ends the names of the functions that take it.
#define CGC_GEMM(LETTER, TYPE, COMPUTE, V2, I, END)                                                                    \
    inline int cublas##LETTER##gemmStridedBatched##END(void* handle, int op_a, int op_b, I m, I n, I k, void* alpha,   \
                                                       void* a, I lda, long stride_a, void* b, I ldb, long stride_b,   \
                                                       void* beta, void* c, I ldc, long stride_c, I batch) {           \
        return gemm(handle, op_a, op_b, m, n, k, alpha, a, TYPE, lda, stride_a, b, TYPE, ldb, stride_b, beta, c, TYPE, \
                    ldc, stride_c, batch, COMPUTE);                                                                    \
    }                                                                                                                  \
    inline int cublas##LETTER##gemm##V2##END(void* handle, int op_a, int op_b, I m, I n, I k, void* alpha, void* a,    \
                                             I lda, void* b, I ldb, void* beta, void* c, I ldc) {                      \
        return gemm(handle, op_a, op_b, m, n, k, alpha, a, TYPE, lda, 0, b, TYPE, ldb, 0, beta, c, TYPE, ldc, 0, 1,    \
                    COMPUTE);                                                                                          \
    }

#define CGC_GEMM_EX(I, END)                                                                                            \
    inline int cublasGemmStridedBatchedEx##END(void* handle, int op_a, int op_b, I m, I n, I k, void* alpha, void* a,  \
                                               int type_a, I lda, long stride_a, void* b, int type_b, I ldb,           \
                                               long stride_b, void* beta, void* c, int type_c, I ldc, long stride_c,   \
                                               I batch, int compute, ...) {                                            \
        return gemm(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, stride_a, b, type_b, ldb, stride_b, beta, c,   \
                    type_c, ldc, stride_c, batch, compute);                                                            \
    }                                                                                                                  \
    inline int cublasGemmEx##END(void* handle, int op_a, int op_b, I m, I n, I k, void* alpha, void* a, int type_a,    \
                                 I lda, void* b, int type_b, I ldb, void* beta, void* c, int type_c, I ldc,            \
                                 int compute, ...) {                                                                   \
        return gemm(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c, type_c, ldc, 0, \
                    1, compute);                                                                                       \
    }                                                                                                                  \
    inline int cublasSgemmEx##END(void* handle, int op_a, int op_b, I m, I n, I k, void* alpha, void* a, int type_a,   \
                                  I lda, void* b, int type_b, I ldb, void* beta, void* c, int type_c, I ldc) {         \
        return gemm(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c, type_c, ldc, 0, \
                    1, in_32f);                                                                                        \
    }

#define CGC_VECTORS(LETTER, SMALL, T, TYPE, SUFFIX, I, END)                                                            \
    inline int cublas##LETTER##gemv_v2##END(void*, int op, I m, I n, T* alpha, T* a, I lda, T* x, I step_x, T* beta,   \
                                            T* y, I step_y) {                                                          \
        return gemv(op, m, n, alpha, a, lda, x, step_x, beta, y, step_y, TYPE);                                        \
    }                                                                                                                  \
    inline int cublas##LETTER##copy_v2##END(void*, I n, T* x, I step_x, T* y, I step_y) {                              \
        return cgc_call_library("cgc/blas.cg", "blas_copy_" SUFFIX, length(n), x, y, step_x, step_y), 0;               \
    }                                                                                                                  \
    inline int cublas##LETTER##swap_v2##END(void*, I n, T* x, I step_x, T* y, I step_y) {                              \
        return cgc_call_library("cgc/blas.cg", "blas_swap_" SUFFIX, length(n), x, y, step_x, step_y), 0;               \
    }                                                                                                                  \
    inline int cublas##LETTER##scal_v2##END(void*, I n, T* alpha, T* x, I step) {                                      \
        return cgc_call_library("cgc/blas.cg", "blas_scal_" SUFFIX, length(n, step), *alpha, x, max(step, 0L)), 0;     \
    }                                                                                                                  \
    inline int cublas##LETTER##axpy_v2##END(void*, I n, T* alpha, T* x, I step_x, T* y, I step_y) {                    \
        return cgc_call_library("cgc/blas.cg", "blas_axpy_" SUFFIX, length(n), *alpha, x, y, step_x, step_y), 0;       \
    }                                                                                                                  \
    inline int cublas##LETTER##rot_v2##END(void*, I n, T* x, I step_x, T* y, I step_y, T* c, T* s) {                   \
        return cgc_call_library("cgc/blas.cg", "blas_rot_" SUFFIX, length(n), x, y, *c, *s, step_x, step_y), 0;        \
    }                                                                                                                  \
    inline int cublas##LETTER##dot_v2##END(void*, I n, T* x, I step_x, T* y, I step_y, T* result) {                    \
        *result = result_of<T>(                                                                                        \
            [&](T* to) { cgc_call_library("cgc/blas.cg", "blas_dot_" SUFFIX, length(n), x, y, to, step_x, step_y); }); \
        return 0;                                                                                                      \
    }                                                                                                                  \
    inline int cublas##LETTER##asum_v2##END(void*, I n, T* x, I step, T* result) {                                     \
        return *result = reduced<T>("blas_asum_" SUFFIX, n, x, step), 0;                                               \
    }                                                                                                                  \
    inline int cublas##LETTER##nrm2_v2##END(void*, I n, T* x, I step, T* result) {                                     \
        return *result = reduced<T>("blas_nrm2_" SUFFIX, n, x, step), 0;                                               \
    }                                                                                                                  \
    inline int cublasI##SMALL##amin_v2##END(void*, I n, T* x, I step, I* result) {                                     \
        return *result = reduced<long>("blas_iamin_" SUFFIX, n, x, step) + 1, 0;                                       \
    }                                                                                                                  \
    inline int cublasI##SMALL##amax_v2##END(void*, I n, T* x, I step, I* result) {                                     \
        return *result = reduced<long>("blas_iamax_" SUFFIX, n, x, step) + 1, 0;                                       \
    }

#define CGC_WITH_SIZES(I, END)                          \
    CGC_GEMM(H, CUDA_R_16F, in_16f, , I, END)           \
    CGC_GEMM(S, CUDA_R_32F, in_32f, _v2, I, END)        \
    CGC_GEMM(D, CUDA_R_64F, in_64f, _v2, I, END)        \
    CGC_GEMM_EX(I, END)                                 \
    CGC_VECTORS(S, s, float, CUDA_R_32F, "f32", I, END) \
    CGC_VECTORS(D, d, double, CUDA_R_64F, "f64", I, END)
CGC_WITH_SIZES(int, )
CGC_WITH_SIZES(long, _64)

#undef CGC_GEMM
#undef CGC_GEMM_EX
#undef CGC_VECTORS
#undef CGC_WITH_SIZES

// Transfers.

inline int copy_matrix(int rows, int columns, size_t size, const void* from, int from_pitch, void* to, int to_pitch) {
    if (surely(from_pitch == rows && to_pitch == rows)) return cgc_copy(to, from, size * rows * columns), 0;
    return cgc_copy_rows(to, size * to_pitch, from, size * from_pitch, size * rows, columns), 0;
}

#define CGC_TRANSFERS(WAY, END)                                                                                   \
    inline int cublas##WAY##Matrix##END(int rows, int columns, int size, void* from, int from_pitch, void* to,    \
                                        int to_pitch, ...) {                                                      \
        return copy_matrix(rows, columns, size, from, from_pitch, to, to_pitch);                                  \
    }                                                                                                             \
    inline int cublas##WAY##Vector##END(int n, int size, void* from, int from_step, void* to, int to_step, ...) { \
        return copy_matrix(1, n, size, from, from_step, to, to_step);                                             \
    }
CGC_TRANSFERS(Set, )
CGC_TRANSFERS(Set, Async)
CGC_TRANSFERS(Get, )
CGC_TRANSFERS(Get, Async)
#undef CGC_TRANSFERS

}  // namespace cgc_models
