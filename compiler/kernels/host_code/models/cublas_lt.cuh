// cuBLASLt, in terms of cublas.cuh's products. The numbers of the attributes are those of cublasLt.h.

namespace cgc_models {

struct Layout {
    int type;
    long rows, columns, pitch;
    int order = 0, batch = 1;
    long stride = 0;

    bool is_row_major() const { return order == 1; }
};

struct Operation {
    int compute, factor_type;
    int op_a = 0, op_b = 0, epilogue = 1, bias_type = -1;
    const void *bias = nullptr, *scale_a = nullptr, *scale_b = nullptr;
};

template <class T>
int take(T& attribute, const void* value) {
    return attribute = *static_cast<const T*>(value), 0;
}

inline int cublasLtCreate(void** handle) { return cgc_models::cublasCreate_v2(handle); }
inline int cublasLtDestroy(void* handle) { return cgc_free(handle), 0; }

inline int cublasLtMatrixLayoutCreate(Layout** layout, int type, long rows, long columns, long pitch) {
    return *layout = new Layout{type, rows, columns, pitch}, 0;
}
inline int cublasLtMatrixLayoutDestroy(Layout* layout) { return cgc_free(layout), 0; }
inline int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, ...) {
    switch (attribute) {
        case 0: return take(layout->type, value);
        case 1: return take(layout->order, value);
        case 2: return take(layout->rows, value);
        case 3: return take(layout->columns, value);
        case 4: return take(layout->pitch, value);
        case 5: return take(layout->batch, value);
        case 6: return take(layout->stride, value);
        default: return cgc_demand(false, "a graph's matrix can't have this attribute; declare an 'extern graph'"), 0;
    }
}

inline int cublasLtMatmulDescCreate(Operation** how, int compute, int factor_type) {
    return *how = new Operation{compute, factor_type}, 0;
}
inline int cublasLtMatmulDescDestroy(Operation* how) { return cgc_free(how), 0; }
inline int cublasLtMatmulDescSetAttribute(Operation* how, int attribute, const void* value, ...) {
    switch (attribute) {
        case 0: return take(how->compute, value);
        case 1: return take(how->factor_type, value);
        case 2: return cgc_demand(*static_cast<const int*>(value) <= 1, "a graph's alpha and beta can't be vectors"), 0;
        case 3: return take(how->op_a, value);
        case 4: return take(how->op_b, value);
        case 7: return take(how->epilogue, value);
        case 8: return take(how->bias, value);
        case 17: return take(how->scale_a, value);
        case 18: return take(how->scale_b, value);
        case 26: return take(how->bias_type, value);
        // How many multiprocessors to use, and whether FP8 may be summed less precisely.
        case 15:
        case 25: return 0;
        default: return cgc_demand(false, "a graph's product can't have this attribute; declare an 'extern graph'"), 0;
    }
}

// The extern picks its own algorithm, and has its own workspace.
inline int cublasLtMatmulPreferenceCreate(void** preference) { return *preference = reinterpret_cast<void*>(16), 0; }
inline int cublasLtMatmulPreferenceSetAttribute(...) { return 0; }
inline int cublasLtMatmulPreferenceDestroy(...) { return 0; }
inline int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void* results,
                                          int* found) {
    constexpr size_t result_bytes = 96;
    return cgc_fill(results, 0, result_bytes), *found = 1, 0;
}

inline bool is_fp8(int type) { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }

inline int multiply_fp8(const Product& p, const void* scale_a, const void* scale_b) {
    cgc_demand(p.batch == 1 && p.is_dense() && p.a.transposed && !p.b.transposed,
               "a graph's product of FP8 takes two dense matrices, of which only the first is transposed");
    const auto name_of = [](int type) {
        if (is_fp8(type)) return type == CUDA_R_8F_E4M3 ? "e4m3" : "e5m2";
        return type == CUDA_R_16F ? "f16" : type == CUDA_R_16BF ? "bf16" : "f32";
    };
    cgc_demand(is_fp8(p.b.type) && (p.a.type == CUDA_R_8F_E4M3 || p.b.type == CUDA_R_8F_E4M3) &&
                   (p.c.type == CUDA_R_16F || p.c.type == CUDA_R_16BF || p.c.type == CUDA_R_32F),
               "no ready-made extern multiplies matrices of these types; declare an 'extern graph'");
    char name[32];
    snprintf(name, sizeof name, "blas_gemm_%s_%s_%s", name_of(p.b.type), name_of(p.a.type), name_of(p.c.type));
    cgc_call_library("cgc/blas_fp8.cg", name, p.n, p.m, p.k, p.alpha, p.b.data, scale_b, p.a.data, scale_a, p.beta,
                     p.c.data, p.bias, p.activation);
    return 0;
}

inline int cublasLtMatmul(void*, const Operation* how, const void* alpha, const void* a, const Layout* of_a,
                          const void* b, const Layout* of_b, const void* beta, const void* c, const Layout* of_c,
                          void* d, const Layout* of_d, ...) {
    constexpr int none = 1, relu = 2, bias = 4, gelu = 32;
    const bool has_fp8 = is_fp8(of_a->type);
    const bool flips = of_d->is_row_major(), has_bias = how->epilogue & bias;
    const int bias_type = has_fp8 && of_d->type == CUDA_R_32F ? CUDA_R_16BF : of_d->type;
    cgc_demand((how->epilogue & ~(none | relu | bias | gelu)) == 0,
               "a graph's product can have a bias, ReLU or GELU as its epilogue, but no auxiliary output or gradient");
    cgc_demand(!has_bias || (!flips && (how->bias_type == -1 || how->bias_type == bias_type)),
               "a graph's product takes a bias only of the default type, and for a column-major result");
    cgc_demand(max(max(of_a->order, of_b->order), of_d->order) <= 1, "a graph's matrices are row- or column-major");
    cgc_demand(has_fp8 || (!how->scale_a && !how->scale_b), "only matrices of FP8 have scales");

    // A row-major matrix is its transpose in column-major order. So a row-major result is worked out as b' a'.
    const auto operand = [&](const void* data, const Layout* layout, int op) {
        return Operand{data, layout->type, ((op != 0) != layout->is_row_major()) != flips, layout->pitch,
                       layout->stride};
    };
    const Operand left = operand(a, of_a, how->op_a), right = operand(b, of_b, how->op_b);
    const Product product{of_d->batch,
                          flips ? of_d->columns : of_d->rows,
                          flips ? of_d->rows : of_d->columns,
                          how->op_a != 0 ? of_a->rows : of_a->columns,
                          factor_at(alpha, how->factor_type),
                          flips ? right : left,
                          flips ? left : right,
                          factor_at(beta, how->factor_type),
                          operand(d, of_d, 0),
                          is_fast(how->compute),
                          has_bias ? how->bias : nullptr,
                          how->epilogue & relu   ? 1
                          : how->epilogue & gelu ? 2
                                                 : 0};
    if (!surely(product.beta == 0) && c && c != d) {
        cgc_demand(of_c->type == of_d->type && of_c->order == of_d->order,
                   "in a graph's product, C and D must have the same type and order");
        const long size = of_d->type == CUDA_R_64F ? 8 : of_d->type == CUDA_R_32F ? 4 : 2;
        for (long item = 0; item < product.batch; ++item) {
            cgc_copy_rows(static_cast<char*>(d) + item * of_d->stride * size, of_d->pitch * size,
                          static_cast<const char*>(c) + item * of_c->stride * size, of_c->pitch * size,
                          product.m * size, product.n);
        }
    }
    if (!has_fp8) return multiply(product);
    return multiply_fp8(product, flips ? how->scale_b : how->scale_a, flips ? how->scale_a : how->scale_b);
}

}  // namespace cgc_models
