// The kernels of the random block programs. T is the element, and T4 a vector of four.
#pragma once

#include <string_view>

namespace cgc::test::random::blocks {

inline constexpr std::string_view library = R"cuda(
// Floating-point values stay small, and integers wrap.
__host__ __device__ inline T mix(T a, T b) { return T(0.5) == 0 ? a * 3 + b : a * T(0.625) - b * T(0.375); }
__host__ __device__ inline T tamed(T a) { return T(0.5) == 0 ? a : a / (1 + (a < 0 ? -a : a)); }
__device__ int own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ const T& item(const T* a, int i) { return a[i]; }

__global__ void one_input(const T* a, const T*, T* y, T s, int n) {
    int i = own_index();
    if (i < n) y[i] = mix(a[i], s) + T(i % 3) / 2;
}
__global__ void two_inputs(const T* a, const T* b, T* y, T s, int n) {
    int i = own_index();
    if (i >= n) return;
    y[i] = mix(mix(a[i], b[i]), s);
}
__global__ void striding(const T* a, const T* b, T* y, T s, int n) {
    for (int i = own_index(); i < n; i += gridDim.x * blockDim.x) y[i] = mix(mix(a[i], s), b[i]);
}
__global__ void shifted(const T* a, const T* b, T* y, T s, int n) {
    int i = own_index();
    if (i < n) y[i] = mix(mix(a[i], s), b[i + 1 < n ? i + 1 : i]);
}
__global__ void gathering(const T* a, const T* b, T* y, T s, int n) {
    int i = own_index();
    if (i >= n) return;
    T sum = mix(a[i], s);
    for (int k = 0; k < 9 + i % 3; k++) sum = mix(sum, b[(i + 37 * k) % n]);
    y[i] = sum;
}
__global__ void two_outputs(const T* a, T* y, T* z, const T* s, int n) {
    int i = own_index();
    if (i < n) y[i] = mix(a[i], tamed(*s)), z[i] = mix(1, a[i]);
}
__global__ void settle(T* s, const T* t) { *s = tamed(mix(*s, tamed(*t))); }

template <int Threads> __device__ void store_sum(T value, T* place) {
    __shared__ T terms[Threads];
    terms[threadIdx.x] = value;
    for (int half = Threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) terms[threadIdx.x] += terms[threadIdx.x + half];
    }
    if (threadIdx.x == 0) *place = terms[0];
}
template <int Threads> __global__ void sum_products(const T* a, const T* b, T* parts, int n) {
    T sum = 0;
    for (int i = own_index(); i < n; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
    store_sum<Threads>(sum, parts + blockIdx.x);
}
template <int Threads> __global__ void sum_pairs(const T* a, const T*, T* parts, int n) {
    T sum = 0;
    for (int i = blockIdx.x * 2 * Threads + threadIdx.x; i < n; i += gridDim.x * 2 * Threads) {
        const T& second = a[i + Threads];
        sum += a[i];
        if (i + Threads < n) sum += second;
    }
    store_sum<Threads>(sum, parts + blockIdx.x);
}
template <int Threads> __global__ void sum_vectors(const T* a, const T*, T* parts, int n) {
    T sum = 0;
    for (int i = own_index(); i < n / 4; i += gridDim.x * blockDim.x) {
        const T4 four = reinterpret_cast<const T4*>(a)[i];
        sum += mix(four.x, four.y) + mix(four.z, four.w);
    }
    store_sum<Threads>(sum, parts + blockIdx.x);
}
template <int Threads> __global__ void sum_mirrored(const T* a, const T*, T* parts, int n) {
    T sum = 0;
    for (int i = own_index(); i < n; i += gridDim.x * blockDim.x) {
        const T &first = item(a, i), &last = item(a, n - 1 - i);
        sum += mix(first, last);
    }
    store_sum<Threads>(sum, parts + blockIdx.x);
}
template <int Threads> __global__ void sum_neighbours(const T* a, const T* b, T* parts, int n) {
    T sum = 0;
    for (int i = own_index(); i < n; i += gridDim.x * blockDim.x) sum += mix(a[i], i > 0 ? a[i - 1] : b[0]);
    store_sum<Threads>(sum, parts + blockIdx.x);
}
__global__ void sum_alone(const T* parts, T* total, int count) {
    T sum = 0;
    for (int i = 0; own_index() == 0 && i < count; i++) sum += parts[i];
    if (own_index() == 0) *total = sum;
}

// Turns each tile of W by H round. Its block may have fewer threads.
template <int W, int H, bool Swapped, int Reach> __global__ void turn(const T* a, const T*, T* y, int h, int w) {
    __shared__ T tile[H][W];
    const int left = (Swapped ? blockIdx.y : blockIdx.x) * W, top = (Swapped ? blockIdx.x : blockIdx.y) * H;
    for (int r = threadIdx.y; r < H; r += blockDim.y) {
        for (int c = threadIdx.x; c < W; c += blockDim.x)
            tile[r][c] = top + r < h && left + c + Reach < w ? a[(top + r) * w + left + c + Reach] : 0;
    }
    __syncthreads();
    for (int r = threadIdx.y; r < H; r += blockDim.y) {
        for (int c = threadIdx.x; c < W; c += blockDim.x)
            if (top + r < h && left + c < w) y[(top + r) * w + left + c] = mix(tile[r][c], tile[H - 1 - r][W - 1 - c]);
    }
}

// A warp for each row.
__global__ void project(const T* matrix, const T* x, T* y, int h, int w) {
    const int row = own_index() / 32, lane = threadIdx.x % 32;
    if (row >= h) return;
    T sum = 0;
    for (int c = lane; c < w; c += 32) sum += matrix[row * w + c] * x[c];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (lane == 0) y[row] = tamed(sum);
}
)cuda";

}  // namespace cgc::test::random::blocks
