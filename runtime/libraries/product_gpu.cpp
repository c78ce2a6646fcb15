// cuBLAS is column-major, so it sees each matrix transposed, and is asked for b a.
#include <algorithm>
#include <array>

#include "runtime/libraries/handle.hpp"
#include "runtime/libraries/product.hpp"

namespace cgc::libraries {
namespace {

// From cublas_api.h.
constexpr int compute_32f = 68, compute_64f = 70, compute_32f_fast_tf32 = 77, default_algorithm = -1;
constexpr int default_math = 0, disallow_reduced_precision_reduction = 16, not_supported = 15;

// From cublasLt.h.
namespace lt {
constexpr int pointer_mode = 2, transpose_a = 3, transpose_b = 4, epilogue = 7, bias = 8, scale_a = 17, scale_b = 18,
              bias_type = 26;
constexpr int batch_count = 5, batch_stride = 6;
constexpr int most_workspace = 1, reduction_schemes = 3, alignment_a = 5, alignment_b = 6, alignment_c = 7,
              alignment_d = 8;
constexpr uint32_t no_epilogue = 1, with_relu = 2, with_bias = 4, with_gelu = 32, reduce_in_compute_type = 2;

struct Heuristic {
    std::array<uint64_t, 8> algorithm;
    size_t workspace_bytes;
    std::array<int, 6> rest;
};
}  // namespace lt

/// What NVIDIA recommends for Hopper and later. Without one, cuBLAS records allocations, which a device loop can't
/// hold.
constexpr size_t workspace_bytes = size_t{32} << 20;

/// Alpha and beta, as cuBLAS takes them.
class Factors {
public:
    explicit Factors(const Product& p)
        : are_doubles(p.c.type == CUDA_R_64F),
          doubles_{p.alpha, p.beta},
          floats_{static_cast<float>(p.alpha), static_cast<float>(p.beta)},
          on_device_(p.factors) {}

    const void* alpha() const {
        if (on_device_) return on_device_;
        return are_doubles ? static_cast<const void*>(doubles_.data()) : floats_.data();
    }
    const void* beta() const { return static_cast<const char*>(alpha()) + (are_doubles ? 8 : 4); }
    int pointer_mode() const { return on_device_ != nullptr; }

    const bool are_doubles;

private:
    std::array<double, 2> doubles_;
    std::array<float, 2> floats_;
    const void* on_device_;
};

int compute_type(const Product& p) {
    return p.c.type == CUDA_R_64F ? compute_64f : p.allows_tf32 ? compute_32f_fast_tf32 : compute_32f;
}

/// Of every row, and of `other` too.
uint32_t alignment_of(const Matrices& matrices, const void* other = nullptr) {
    const uint64_t bits = reinterpret_cast<uintptr_t>(matrices.data) | reinterpret_cast<uintptr_t>(other) |
                          (matrices.pitch | matrices.stride) * matrices.element_size | 256;
    return bits & -bits;
}

class Cublas {
public:
    /// cuBLAS takes cuBLASLt's kernels where it has them, and has others for shapes that are very thin or large.
    void record_plain(const Product& p, void* workspace, Stream stream) const {
        const Factors factors(p);
        handle_.call("cublasSetMathMode", p.c.element_size == 2 ? disallow_reduced_precision_reduction : default_math);
        handle_.call("cublasSetPointerMode_v2", factors.pointer_mode());
        // Setting the stream forgets the workspace.
        handle_.call("cublasSetStream_v2", stream);
        handle_.call("cublasSetWorkspace_v2", workspace, workspace_bytes);
        const auto& [a, b, c] = std::tie(p.a, p.b, p.c);
        if (p.batch == 1) {
            handle_.call("cublasGemmEx_64", int{b.transposed}, int{a.transposed}, c.columns, c.rows, p.terms(),
                         factors.alpha(), b.data, b.type, b.pitch, a.data, a.type, a.pitch, factors.beta(), c.data,
                         c.type, c.pitch, compute_type(p), default_algorithm);
        } else {
            handle_.call("cublasGemmStridedBatchedEx_64", int{b.transposed}, int{a.transposed}, c.columns, c.rows,
                         p.terms(), factors.alpha(), b.data, b.type, b.pitch, b.stride, a.data, a.type, a.pitch,
                         a.stride, factors.beta(), c.data, c.type, c.pitch, c.stride, p.batch, compute_type(p),
                         default_algorithm);
        }
    }

    /// A handle of cuBLAS is also one of cuBLASLt.
    void record_with_lt(const Product& p, void* workspace, Stream stream) const {
        if (p.batch > INT32_MAX) refuse("with a bias or an activation, a batch must have fewer than 2^31 products");
        const Factors factors(p);
        const Descriptor how = operation(p, factors), wishes = preference(p);
        const Descriptor a = layout(p.a, p.batch), b = layout(p.b, p.batch), c = layout(p.c, p.batch);
        lt::Heuristic best{};
        int found = 0;
        const int status = lt_.call("cublasLtMatmulAlgoGetHeuristic", handle_.get(), how.get(), b.get(), a.get(),
                                    c.get(), c.get(), wishes.get(), 1, &best, &found);
        if (status == not_supported || (status == 0 && found == 0)) {
            refuse(p.a.element_size == 1
                       ? "cuBLASLt has no kernel for this; FP8 needs sm_89 or later, and arrays aligned to 16 bytes"
                       : "cuBLASLt has no kernel for this shape and alignment with a bias or an activation; apply "
                         "those in a 'forall'");
        }
        handle_.check("cublasLtMatmulAlgoGetHeuristic", status);
        call("cublasLtMatmul", handle_.get(), how.get(), factors.alpha(), p.b.data, b.get(), p.a.data, a.get(),
             factors.beta(), p.c.data, c.get(), p.c.data, c.get(), &best.algorithm, workspace, workspace_bytes, stream);
    }

private:
    using Descriptor = std::shared_ptr<void>;

    template <class... Arguments>
    void call(const char* function, Arguments... arguments) const {
        handle_.check(function, lt_.call(function, arguments...));
    }

    /// Gives a function of an attribute and its value.
    auto setter(const char* function, const Descriptor& descriptor) const {
        return [this, function, &descriptor](int attribute, auto value) {
            call(function, descriptor.get(), attribute, &value, sizeof value);
        };
    }

    Descriptor operation(const Product& p, const Factors& factors) const {
        Descriptor made = handle_.descriptor(lt_, "cublasLtMatmulDescCreate", "cublasLtMatmulDescDestroy",
                                             compute_type(p), factors.are_doubles ? CUDA_R_64F : CUDA_R_32F);
        const auto set = setter("cublasLtMatmulDescSetAttribute", made);
        set(lt::pointer_mode, factors.pointer_mode());
        set(lt::transpose_a, int{p.b.transposed});
        set(lt::transpose_b, int{p.a.transposed});
        const uint32_t epilogue = (p.bias ? lt::with_bias : 0) |
                                  (p.activation == Activation::relu ? lt::with_relu : 0) |
                                  (p.activation == Activation::gelu ? lt::with_gelu : 0);
        set(lt::epilogue, epilogue != 0 ? epilogue : lt::no_epilogue);
        if (p.bias) set(lt::bias, p.bias);
        if (p.bias && p.bias_type != p.c.type) set(lt::bias_type, p.bias_type);
        if (p.b.scale) set(lt::scale_a, p.b.scale);
        if (p.a.scale) set(lt::scale_b, p.a.scale);
        return made;
    }

    Descriptor layout(const Matrices& matrices, int64_t batch) const {
        Descriptor made = handle_.descriptor(lt_, "cublasLtMatrixLayoutCreate", "cublasLtMatrixLayoutDestroy",
                                             matrices.type, matrices.columns, matrices.rows, matrices.pitch);
        const auto set = setter("cublasLtMatrixLayoutSetAttribute", made);
        set(lt::batch_count, static_cast<int32_t>(batch));
        set(lt::batch_stride, matrices.stride);
        return made;
    }

    Descriptor preference(const Product& p) const {
        Descriptor made = handle_.descriptor(lt_, "cublasLtMatmulPreferenceCreate", "cublasLtMatmulPreferenceDestroy");
        const auto set = setter("cublasLtMatmulPreferenceSetAttribute", made);
        set(lt::most_workspace, workspace_bytes);
        set(lt::reduction_schemes, lt::reduce_in_compute_type);
        set(lt::alignment_a, alignment_of(p.b));
        set(lt::alignment_b, alignment_of(p.a));
        set(lt::alignment_c, alignment_of(p.c));
        set(lt::alignment_d, alignment_of(p.c, p.bias));
        return made;
    }

    Handle handle_{{"libcublas.so.13", "cublasCreate_v2", "cublasSetStream_v2", "cublasGetStatusString"}};
    SharedLibrary lt_ = SharedLibrary::open("libcublasLt.so.13");
};

/// cuBLASLt refuses a scale that isn't aligned to 16 bytes.
void align_scale(const Call& call, Matrices& matrices, std::byte* spare) {
    if (reinterpret_cast<uintptr_t>(matrices.scale) % 16 == 0) return;
    call.copy(spare, matrices.scale, sizeof(float));
    matrices.scale = reinterpret_cast<const float*>(spare);
}

}  // namespace

void multiply_on_gpu(const Call& call, Product product) {
    // cuBLAS may do nothing at all for a sum of no terms, so it is given some zeros. FP8 needs this many.
    const int64_t zeros = product.terms() == 0 ? 16 : 0;
    const size_t zero_bytes = zeros * std::max(product.c.rows, product.c.columns) * product.a.element_size;
    const Cublas& cublas = call.session.state<Cublas>();
    constexpr size_t scale_bytes = 256;
    std::byte* workspace = call.workspace(workspace_bytes + 2 * scale_bytes + zero_bytes);
    align_scale(call, product.a, workspace + workspace_bytes);
    align_scale(call, product.b, workspace + workspace_bytes + scale_bytes);
    if (zeros != 0) {
        std::byte* data = workspace + workspace_bytes + 2 * scale_bytes;
        call.zero(data, zero_bytes);
        product.alpha = 1;
        product.a = {data, product.a.type, product.a.element_size, product.c.rows, zeros, zeros, 0, false};
        product.b = {data, product.b.type, product.b.element_size, product.c.columns, zeros, zeros, 0, true};
    }
    if (product.bias || product.activation != Activation::none || product.a.element_size == 1) {
        cublas.record_with_lt(product, workspace, call.stream);
    } else {
        cublas.record_plain(product, workspace, call.stream);
    }
}

}  // namespace cgc::libraries
