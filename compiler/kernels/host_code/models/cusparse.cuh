// cuSPARSE's matrix-vector product, in terms of cgc/sparse.cg. Its handles are cublas.cuh's.

namespace cgc_models {

struct SparseMatrix {
    long rows, columns, entries;
    const void *offsets, *indices, *values;
    int type;
};

struct DenseVector {
    long length;
    void* values;
    int type;
};

inline int cusparseCreate(void** handle) { return cgc_models::cublasCreate_v2(handle); }
inline int cusparseDestroy(void* handle) { return cgc_free(handle), 0; }
inline int cusparseSetStream(...) { return 0; }
inline int cusparseSetPointerMode(...) { return 0; }
inline const char* cusparseGetErrorName(int) { return "CUSPARSE_STATUS_SUCCESS"; }
inline const char* cusparseGetErrorString(int) { return "success"; }

// Only cuSPARSE's older calls, which have no models, take this descriptor.
inline int cusparseCreateMatDescr(void** descriptor) { return *descriptor = reinterpret_cast<void*>(16), 0; }
inline int cusparseSetMatType(...) { return 0; }
inline int cusparseSetMatIndexBase(...) { return 0; }
inline int cusparseDestroyMatDescr(...) { return 0; }

inline int cusparseCreateCsr(SparseMatrix** matrix, long rows, long columns, long entries, void* offsets, void* indices,
                             void* values, int offset_type, int index_type, int first_index, int type) {
    constexpr int of_32_bits = 2;
    cgc_demand(offset_type == of_32_bits && index_type == of_32_bits && first_index == 0,
               "a graph's sparse matrix has indices of 32 bits, which count from 0");
    return *matrix = new SparseMatrix{rows, columns, entries, offsets, indices, values, type}, 0;
}
inline int cusparseCreateConstCsr(SparseMatrix** matrix, long rows, long columns, long entries, void* offsets,
                                  void* indices, void* values, int offset_type, int index_type, int first, int type) {
    return cgc_models::cusparseCreateCsr(matrix, rows, columns, entries, offsets, indices, values, offset_type,
                                         index_type, first, type);
}
inline int cusparseCsrSetPointers(SparseMatrix* matrix, void* offsets, void* indices, void* values) {
    return matrix->offsets = offsets, matrix->indices = indices, matrix->values = values, 0;
}
inline int cusparseSpMatSetValues(SparseMatrix* matrix, void* values) { return matrix->values = values, 0; }
inline int cusparseDestroySpMat(SparseMatrix* matrix) { return cgc_free(matrix), 0; }

inline int cusparseCreateDnVec(DenseVector** vector, long length, void* values, int type) {
    return *vector = new DenseVector{length, values, type}, 0;
}
inline int cusparseCreateConstDnVec(DenseVector** vector, long length, void* values, int type) {
    return cgc_models::cusparseCreateDnVec(vector, length, values, type);
}
inline int cusparseDnVecSetValues(DenseVector* vector, void* values) { return vector->values = values, 0; }
inline int cusparseDnVecGetValues(DenseVector* vector, void** values) { return *values = vector->values, 0; }
inline int cusparseDestroyDnVec(DenseVector* vector) { return cgc_free(vector), 0; }

// The extern has its own workspace.
inline int cusparseSpMV_bufferSize(void*, int, void*, void*, void*, void*, void*, int, int, size_t* bytes) {
    return *bytes = 0, 0;
}
inline int cusparseSpMV_preprocess(...) { return 0; }

inline int cusparseSpMV(void*, int op, const void* alpha_at, const SparseMatrix* a, const DenseVector* x,
                        const void* beta_at, const DenseVector* y, int type, ...) {
    const bool is_double = type == CUDA_R_64F;
    cgc_demand((is_double || type == CUDA_R_32F) && a->type == type && x->type == type && y->type == type,
               "a graph's sparse product is all of floats, or all of doubles");
    cgc_demand(x->length == (op != 0 ? a->rows : a->columns) && y->length == (op != 0 ? a->columns : a->rows),
               "the lengths of the vectors don't match the matrix");
    const double alpha = factor_at(alpha_at, type), beta = factor_at(beta_at, type);
    if (surely(op == 0 && alpha == 1 && beta == 0)) {
        cgc_call_library("cgc/sparse.cg", is_double ? "sparse_matvec_csr_f64" : "sparse_matvec_csr_f32", a->rows,
                         a->columns, a->entries, a->offsets, a->indices, a->values, x->values, y->values);
    } else {
        cgc_call_library("cgc/sparse.cg", is_double ? "sparse_gemv_csr_f64" : "sparse_gemv_csr_f32", a->rows,
                         a->columns, a->entries, alpha, a->offsets, a->indices, a->values, op != 0, x->values, beta,
                         y->values);
    }
    return 0;
}

}  // namespace cgc_models
