#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "runtime/libraries/elements.hpp"
#include "runtime/libraries/product.hpp"

namespace cgc::libraries {
namespace {

/// The upper half of a half.
double from_e5m2(uint8_t bits) { return format::Scalar{format::ScalarType::f16, uint64_t{bits} << 8}.as_double(); }

/// It has no infinity, and one NaN of each sign.
double from_e4m3(uint8_t bits) {
    const int exponent = bits >> 3 & 15, mantissa = bits & 7;
    if (exponent == 15 && mantissa == 7) return NAN;
    const double magnitude = exponent == 0 ? std::ldexp(mantissa, -9) : std::ldexp(8 + mantissa, exponent - 10);
    return bits & 128 ? -magnitude : magnitude;
}

/// TF32 keeps 10 of a float's 23 bits of mantissa.
double to_tf32(double value) {
    if (!std::isfinite(value)) return value;
    return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000) & ~0x1fffU);
}

template <class T>
const T& at(const Call& call, const void* data, int64_t index) {
    const T* element = static_cast<const T*>(data) + index;
    call.note_read(element, 1);
    return *element;
}

double read(const Call& call, const void* data, cudaDataType type, int64_t index) {
    switch (type) {
        case CUDA_R_8F_E4M3: return from_e4m3(at<uint8_t>(call, data, index));
        case CUDA_R_8F_E5M2: return from_e5m2(at<uint8_t>(call, data, index));
        case CUDA_R_16F: return static_cast<double>(at<Half>(call, data, index));
        case CUDA_R_16BF: return static_cast<double>(at<Bfloat>(call, data, index));
        case CUDA_R_32F: return at<float>(call, data, index);
        default: return at<double>(call, data, index);
    }
}

void write(const Matrices& to, int64_t index, double value) {
    void* data = const_cast<void*>(to.data);
    switch (to.type) {
        case CUDA_R_16F: static_cast<Half*>(data)[index] = Half(value); break;
        case CUDA_R_16BF: static_cast<Bfloat*>(data)[index] = Bfloat(value); break;
        case CUDA_R_32F: static_cast<float*>(data)[index] = static_cast<float>(value); break;
        default: static_cast<double*>(data)[index] = value;
    }
}

/// One of the matrices as the product sees it: dense, scaled, and transposed if it is to be.
std::vector<double> widened(const Call& call, const Matrices& from, int64_t item, bool rounds_to_tf32) {
    const double scale = from.scale ? at<float>(call, from.scale, 0) : 1;
    std::vector<double> wide(from.rows * from.columns);
    for (int64_t i = 0; i < from.rows; ++i) {
        for (int64_t j = 0; j < from.columns; ++j) {
            const double value = scale * read(call, from.data, from.type, item * from.stride + i * from.pitch + j);
            wide[from.transposed ? j * from.rows + i : i * from.columns + j] = rounds_to_tf32 ? to_tf32(value) : value;
        }
    }
    return wide;
}

double activate(Activation activation, double x) {
    if (activation == Activation::none) return x;
    if (activation == Activation::relu) return x < 0 ? 0 : x;
    return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

}  // namespace

/// As in BLAS, what is multiplied by a factor of 0 isn't read, so its NaNs don't spread.
void multiply_on_cpu(const Call& call, Product product) {
    const Matrices& c = product.c;
    if (product.factors) {
        const cudaDataType type = c.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
        product.alpha = read(call, product.factors, type, 0);
        product.beta = read(call, product.factors, type, 1);
    }
    const int64_t n = c.columns, terms = product.alpha == 0 ? 0 : product.terms();
    std::vector<double> a, b, sums;
    for (int64_t item = 0; item < product.batch; ++item) {
        if (terms != 0) {
            a = widened(call, product.a, item, product.allows_tf32);
            b = widened(call, product.b, item, product.allows_tf32);
        }
        for (int64_t i = 0; i < c.rows; ++i) {
            sums.assign(n, 0);
            for (int64_t l = 0; l < terms; ++l) {
                for (int64_t j = 0; j < n; ++j) sums[j] += a[i * terms + l] * b[l * n + j];
            }
            for (int64_t j = 0; j < n; ++j) {
                const int64_t index = item * c.stride + i * c.pitch + j;
                double value = terms == 0 ? 0 : product.alpha * sums[j];
                if (product.beta != 0) value += product.beta * read(call, c.data, c.type, index);
                if (product.bias) value += read(call, product.bias, product.bias_type, j);
                write(c, index, activate(product.activation, value));
            }
        }
    }
}

}  // namespace cgc::libraries
