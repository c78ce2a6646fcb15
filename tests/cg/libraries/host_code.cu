#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_fp8.h>
#include <cusparse.h>

// y = w x, for column-major matrices.
void project(cublasHandle_t handle, const float* w, const float* x, float* y, int n) {
    const float one = 1, zero = 0;
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, w, n, x, n, &zero, y, n);
}

void project_in_modes(const float* w, const float* x, float* y, int n) {
    cublasHandle_t fast, exact;
    cublasCreate(&fast);
    cublasCreate(&exact);
    cublasSetMathMode(fast, CUBLAS_TF32_TENSOR_OP_MATH);
    project(fast, w, x, y, n);
    project(exact, w, x, y + n * n, n);
    const float two = 2, zero = 0;
    cublasGemmEx(exact, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &two, w, CUDA_R_32F, n, x, CUDA_R_32F, n, &zero,
                 y + 2 * n * n, CUDA_R_32F, n, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT);
    cublasGemmEx(fast, CUBLAS_OP_N, CUBLAS_OP_T, n, n, n, &two, w, CUDA_R_32F, n, x, CUDA_R_32F, n, &zero,
                 y + 3 * n * n, CUDA_R_32F, n, CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_GEMM_DEFAULT);
    cublasDestroy(fast);
    cublasDestroy(exact);
}

// Of a, which has 8 rows and 6 columns, these take only parts.
void work_on_parts(const double* a, const double* factors, double* c, double* y, const __half* h, __half* g, int* place,
                   unsigned step) {
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    cublasDgemmStridedBatched(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 3, 4, factors, a, 8, 2, a + 5, 8, 0, factors + 1, c, 4,
                              2, 2);
    cublasIdamax(handle, 6, a, 8, place);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
    const double one = 1, zero = 0;
    cublasDgemv(handle, CUBLAS_OP_N, 3, 6, &one, a, 8, a + 7, 8, &zero, y, 2);
    cublasDcopy(handle, 3, a, 1, y + 1, -step);
    const __half half = __float2half(0.5f), none = __float2half(0);
    cublasHgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 8, &half, h, 8, h, 8, &none, g, 2);
    cublasDestroy(handle);
}

struct Product {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t how;
    cublasLtMatrixLayout_t a, b, c;

    // The result has n columns of m. Each column of both factors has k.
    Product(cudaDataType in, cudaDataType out, int m, int n, int k) {
        cublasLtCreate(&handle);
        cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
        cublasLtMatrixLayoutCreate(&a, in, k, m, k);
        cublasLtMatrixLayoutCreate(&b, in, k, n, k);
        cublasLtMatrixLayoutCreate(&c, out, m, n, m);
    }

    template <class T>
    void set(cublasLtMatmulDescAttributes_t attribute, T value) {
        cublasLtMatmulDescSetAttribute(how, attribute, &value, sizeof value);
    }

    void run(const void* w, const void* x, float beta, const void* added, void* y) {
        cublasLtMatmulPreference_t preference;
        cublasLtMatmulPreferenceCreate(&preference);
        cublasLtMatmulHeuristicResult_t best;
        int found = 0;
        cublasLtMatmulAlgoGetHeuristic(handle, how, a, b, c, c, preference, 1, &best, &found);
        if (found == 0) abort();
        const float alpha = 1;
        cublasLtMatmul(handle, how, &alpha, w, a, x, b, &beta, added, c, y, c, &best.algo, nullptr, 0, nullptr);
    }
};

void layers(const __nv_bfloat16* w, const __nv_bfloat16* x, const __nv_bfloat16* bias, const __nv_bfloat16* residual,
            __nv_bfloat16* y, const __nv_fp8_e4m3* w8, const __nv_fp8_e4m3* x8, const float* scale, float* y8,
            float* by_rows, int m, int n, int k) {
    Product wide(CUDA_R_16BF, CUDA_R_16BF, m, n, k);
    wide.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
    wide.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    wide.run(w, x, 1, residual, y);

    Product narrow(CUDA_R_8F_E4M3, CUDA_R_32F, m, n, k);
    narrow.set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale);
    narrow.run(w8, x8, 0, y8, y8);

    Product flipped(CUDA_R_16BF, CUDA_R_32F, m, n, k);
    const cublasLtOrder_t order = CUBLASLT_ORDER_ROW;
    const int64_t pitch = n;
    cublasLtMatrixLayoutSetAttribute(flipped.c, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order);
    cublasLtMatrixLayoutSetAttribute(flipped.c, CUBLASLT_MATRIX_LAYOUT_LD, &pitch, sizeof pitch);
    flipped.run(w, x, 0, by_rows, by_rows);
}

void with_gradient(float* x) {
    Product product(CUDA_R_32F, CUDA_R_32F, 1, 1, 1);
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DGELU);
    product.run(x, x, 0, x + 1, x + 1);
}

// Starts from x, and leaves the residual in r.
int conjugate_gradients(int n, int entries, int* offsets, int* indices, float* values, float* x, float* r) {
    cublasHandle_t dense;
    cusparseHandle_t sparse;
    cublasCreate(&dense);
    cusparseCreate(&sparse);
    float *p, *q;
    cudaMalloc(&p, n * sizeof(float));
    cudaMalloc(&q, n * sizeof(float));
    cusparseSpMatDescr_t a;
    cusparseDnVecDescr_t of_x, of_r, of_p, of_q;
    cusparseCreateCsr(&a, n, n, entries, offsets, indices, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                      CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    cusparseCreateDnVec(&of_x, n, x, CUDA_R_32F);
    cusparseCreateDnVec(&of_r, n, r, CUDA_R_32F);
    cusparseCreateDnVec(&of_p, n, p, CUDA_R_32F);
    cusparseCreateDnVec(&of_q, n, q, CUDA_R_32F);
    const float one = 1, minus_one = -1, zero = 0;
    const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    size_t bytes;
    void* buffer;
    cusparseSpMV_bufferSize(sparse, plain, &one, a, of_x, &zero, of_q, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
    cudaMalloc(&buffer, bytes);
    cusparseSpMV(sparse, plain, &minus_one, a, of_x, &one, of_r, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, buffer);

    float rr, before = 0;
    cublasSdot(dense, n, r, 1, r, 1, &rr);
    int steps = 0;
    for (; rr > 1e-8f && steps < n; ++steps) {
        if (steps > 0) {
            const float beta = rr / before;
            cublasSscal(dense, n, &beta, p, 1);
            cublasSaxpy(dense, n, &one, r, 1, p, 1);
        } else {
            cublasScopy(dense, n, r, 1, p, 1);
        }
        cusparseSpMV(sparse, plain, &one, a, of_p, &zero, of_q, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, buffer);
        float pq;
        cublasSdot(dense, n, p, 1, q, 1, &pq);
        const float alpha = rr / pq, minus_alpha = -alpha;
        cublasSaxpy(dense, n, &alpha, p, 1, x, 1);
        cublasSaxpy(dense, n, &minus_alpha, q, 1, r, 1);
        before = rr;
        cublasSdot(dense, n, r, 1, r, 1, &rr);
    }
    cusparseDestroySpMat(a);
    cusparseDestroy(sparse);
    cublasDestroy(dense);
    cudaFree(buffer);
    cudaFree(p);
    cudaFree(q);
    return steps;
}
