// cgc/sparse.cg
#include <library_types.h>

#include <algorithm>

#include "runtime/gpu/driver.hpp"
#include "runtime/libraries/catalogue.hpp"
#include "runtime/libraries/handle.hpp"

namespace cgc::libraries {
namespace {

// From cusparse.h.
constexpr int indices_of_32_bits = 2, from_zero = 0, default_algorithm = 0;

/// y = alpha a x + beta y
template <class T>
struct SparseProduct {
    int64_t rows, columns, entries;
    const int32_t *offsets, *indices;
    const T* values;
    bool transposed;
    const T* x;
    T* y;
    const T *alpha, *beta;
    bool has_factors_on_device;

    int64_t x_length() const { return transposed ? rows : columns; }
    int64_t y_length() const { return transposed ? columns : rows; }
};

/// cuSPARSE may refuse a matrix of no entries, or leave y unscaled. This replaces it with one column that ends in a
/// zero, and returns the bytes that it takes from the start of the workspace.
template <class T>
size_t give_an_entry(const Call& call, SparseProduct<T>& p) {
    constexpr size_t alignment = 256;
    const int64_t rows = p.y_length();
    const size_t bytes = (rows * sizeof(int32_t) / alignment + 2) * alignment;
    std::byte* zeros = call.workspace(bytes);
    p.rows = rows;
    p.columns = p.entries = 1;
    p.transposed = false;
    p.values = p.x = reinterpret_cast<T*>(zeros);
    p.indices = reinterpret_cast<int32_t*>(zeros);
    p.offsets = reinterpret_cast<int32_t*>(zeros + alignment);
    call.zero(zeros, bytes);
    gpu::check(gpu::driver().cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(p.offsets + rows), 1, 1, call.stream),
               "record a fill");
    return bytes;
}

class Cusparse {
public:
    template <class T>
    void record(const Call& call, const SparseProduct<T>& given) const {
        SparseProduct<T> p = given;
        const size_t taken = p.entries == 0 ? give_an_entry(call, p) : 0;
        const cudaDataType type = sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;
        const SharedLibrary& library = handle_.library();
        const auto a =
            handle_.descriptor(library, "cusparseCreateConstCsr", "cusparseDestroySpMat", p.rows, p.columns, p.entries,
                               p.offsets, p.indices, p.values, indices_of_32_bits, indices_of_32_bits, from_zero, type);
        const auto x =
            handle_.descriptor(library, "cusparseCreateConstDnVec", "cusparseDestroyDnVec", p.x_length(), p.x, type);
        const auto y =
            handle_.descriptor(library, "cusparseCreateDnVec", "cusparseDestroyDnVec", p.y_length(), p.y, type);
        const auto multiply = [&](const char* function, void* last) {
            handle_.call(function, int{p.transposed}, p.alpha, a.get(), x.get(), p.beta, y.get(), type,
                         default_algorithm, last);
        };
        handle_.call("cusparseSetStream", call.stream);
        handle_.call("cusparseSetPointerMode", int{p.has_factors_on_device});
        size_t bytes = 0;
        multiply("cusparseSpMV_bufferSize", &bytes);
        std::byte* workspace = call.workspace(taken + std::max<size_t>(bytes, 1));
        // A workspace that has grown is elsewhere, and lacks that entry.
        if (taken != 0 && workspace != static_cast<const void*>(p.values)) return record(call, given);
        multiply("cusparseSpMV", workspace + taken);
    }

private:
    Handle handle_{{"libcusparse.so.12", "cusparseCreate", "cusparseSetStream", "cusparseGetErrorString"}};
};

/// A GPU would read out of bounds instead.
template <class T>
void check_structure(const SparseProduct<T>& p) {
    if (p.offsets[0] != 0 || p.offsets[p.rows] != p.entries || !std::is_sorted(p.offsets, p.offsets + p.rows + 1))
        refuse("'offsets' must go up from 0 to 'entries', which is " + std::to_string(p.entries));
    for (int64_t entry = 0; entry < p.entries; ++entry) {
        if (p.indices[entry] >= 0 && p.indices[entry] < p.columns) continue;
        refuse("indices[" + std::to_string(entry) + "] is " + std::to_string(p.indices[entry]) + ", but there are " +
               std::to_string(p.columns) + " columns");
    }
}

template <class T>
void multiply_on_cpu(const Call& call, const SparseProduct<T>& p) {
    call.note_read(p.offsets, p.rows + 1);
    call.note_read(p.indices, p.entries);
    call.note_read(p.values, p.entries);
    for (const T* factor : {p.alpha, p.beta}) call.note_read(factor, 1);
    check_structure(p);
    std::vector<double> sums(p.y_length());
    for (int64_t row = 0; row < p.rows; ++row) {
        for (int64_t entry = p.offsets[row]; entry < p.offsets[row + 1]; ++entry) {
            const int64_t column = p.indices[entry];
            const T* term = p.x + (p.transposed ? row : column);
            call.note_read(term, 1);
            sums[p.transposed ? column : row] += static_cast<double>(p.values[entry]) * *term;
        }
    }
    const double alpha = *p.alpha, beta = *p.beta;
    if (beta != 0) call.note_read(p.y, p.y_length());
    for (int64_t i = 0; i < p.y_length(); ++i)
        p.y[i] = static_cast<T>(alpha * sums[i] + (beta == 0 ? 0 : beta * p.y[i]));
}

template <class T>
void multiply(const Call& call, const SparseProduct<T>& p) {
    const Array result("y", p.y, p.y_length());
    if (result.bytes == 0) return;
    if (std::max({p.rows, p.columns, p.entries}) > INT32_MAX) refuse("its sizes must fit the 32 bits of its indices");
    for (const Array& input : {Array("offsets", p.offsets, p.rows + 1), Array("indices", p.indices, p.entries),
                               Array("values", p.values, p.entries), Array("x", p.x, p.x_length()),
                               Array("alpha", p.alpha, 1), Array("beta", p.beta, 1)})
        result.require_apart(input);
    if (call.on_gpu()) return call.session.state<Cusparse>().record(call, p);
    multiply_on_cpu(call, p);
}

template <class T>
void matvec_csr(const Call& call, int64_t rows, int64_t columns, int64_t entries, const int32_t* offsets,
                const int32_t* indices, const T* values, const T* x, T* y) {
    const T one = 1, zero = 0;
    multiply<T>(call, {rows, columns, entries, offsets, indices, values, false, x, y, &one, &zero, false});
}

template <class T>
void gemv_csr(const Call& call, int64_t rows, int64_t columns, int64_t entries, const T* alpha, const int32_t* offsets,
              const int32_t* indices, const T* values, bool transpose, const T* x, const T* beta, T* y) {
    multiply<T>(call, {rows, columns, entries, offsets, indices, values, transpose, x, y, alpha, beta, true});
}

template <class T>
void add_products(Catalogue& catalogue) {
    catalogue.add<matvec_csr<T>, T>("sparse_matvec_csr");
    catalogue.add<gemv_csr<T>, T>("sparse_gemv_csr");
}

}  // namespace

void add_sparse(Catalogue& catalogue) {
    add_products<float>(catalogue);
    add_products<double>(catalogue);
}

}  // namespace cgc::libraries
