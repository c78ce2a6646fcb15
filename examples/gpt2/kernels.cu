// GPT-2 for one token at a time: a kernel for each operation. A matrix holds float or half; all else is float.
// The position is read from device memory, so that the same launches serve every token.
#include <cuda_fp16.h>
#include <float.h>
#include <math.h>
#include <stdint.h>

constexpr int head_size = 64;  // in every size of GPT-2
constexpr int wide_threads = 192, attention_threads = 512, picking_threads = 1024;

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
    template <class T>
    __device__ T operator()(T a, T b) const {
        return a > b ? a : b;
    }
};

template <int lanes = 32, class T, class Op>
__device__ T warp_reduce(T value, Op op) {
    for (int offset = lanes / 2; offset > 0; offset /= 2) value = op(value, __shfl_xor_sync(0xffffffff, value, offset));
    return value;
}

// Every thread gets the result. The block is whole warps, and `partial` has room for one value from each.
template <class T, class Op>
__device__ T block_reduce(T value, Op op, T identity, T* partial) {
    int lane = threadIdx.x % 32;
    value = warp_reduce(value, op);
    if (lane == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_reduce(lane < blockDim.x / 32 ? partial[lane] : identity, op);
}

__device__ float4 load4(const float* p) { return *reinterpret_cast<const float4*>(p); }

__device__ float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// The dot product of 16 bytes of weights with as many elements of x.
__device__ float dot16(const float* weights, const float* x) { return dot(load4(weights), load4(x)); }

__device__ float dot16(const half* weights, const float* x) {
    uint4 bits = *reinterpret_cast<const uint4*>(weights);
    const half2* pairs = reinterpret_cast<const half2*>(&bits);
    float2 a = __half22float2(pairs[0]), b = __half22float2(pairs[1]);
    float2 c = __half22float2(pairs[2]), d = __half22float2(pairs[3]);
    return dot(make_float4(a.x, a.y, b.x, b.y), load4(x)) + dot(make_float4(c.x, c.y, d.x, d.y), load4(x + 4));
}

template <class Weight>
__global__ void embed(const Weight* __restrict__ words, const float* __restrict__ places, const int* tokens,
                      const int* position, float* x, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < width) x[i] = float(words[(size_t)tokens[*position] * width + i]) + places[*position * width + i];
}

// One block of whole warps, with a thread for every four elements.
__global__ void layer_norm(const float* __restrict__ x, const float* __restrict__ gain, const float* __restrict__ bias,
                           float* __restrict__ y, int width) {
    __shared__ float sums[32], squares[32];
    int i = 4 * threadIdx.x;
    float4 v = {}, g = {}, b = {};
    if (i < width) v = load4(x + i), g = load4(gain + i), b = load4(bias + i);
    float mean = block_reduce(v.x + v.y + v.z + v.w, Sum(), 0.0f, sums) / width;
    v = make_float4(v.x - mean, v.y - mean, v.z - mean, v.w - mean);
    float variance = block_reduce(i < width ? dot(v, v) : 0.0f, Sum(), 0.0f, squares) / width;
    float s = rsqrtf(variance + 1e-5f);
    if (i < width)
        *reinterpret_cast<float4*>(y + i) =
            make_float4(v.x * s * g.x + b.x, v.y * s * g.y + b.y, v.z * s * g.z + b.z, v.w * s * g.w + b.w);
}

// y = matrix x + bias, with a warp for each row. `bias` may be null.
template <class Weight>
__global__ void linear(const Weight* __restrict__ matrix, const float* __restrict__ bias, const float* __restrict__ x,
                       float* __restrict__ y, int rows, int columns) {
    constexpr int step = 16 / sizeof(Weight);
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    const Weight* weights = matrix + (size_t)row * columns;
    float offset = bias ? bias[row] : 0.0f, sum = 0;
    for (int k = lane * step; k < columns; k += 32 * step) sum += dot16(weights + k, x + k);
    sum = warp_reduce(sum, Sum());
    if (lane == 0) y[row] = sum + offset;
}

// The same with a block of wide_threads for each row, for a matrix whose rows are few and long.
template <class Weight>
__global__ void linear_wide(const Weight* __restrict__ matrix, const float* __restrict__ bias,
                            const float* __restrict__ x, float* __restrict__ y, int columns) {
    constexpr int step = 16 / sizeof(Weight);
    __shared__ float partial[32];
    const Weight* weights = matrix + (size_t)blockIdx.x * columns;
    float offset = bias[blockIdx.x], sum = 0;
    for (int k = threadIdx.x * step; k < columns; k += wide_threads * step) sum += dot16(weights + k, x + k);
    sum = block_reduce(sum, Sum(), 0.0f, partial);
    if (threadIdx.x == 0) y[blockIdx.x] = sum + offset;
}

// Splits a projection into the query, and this position's rows of the key-value cache.
__global__ void split(const float* __restrict__ projected, const int* position, float* __restrict__ query,
                      float* __restrict__ keys, float* __restrict__ values, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= 3 * width) return;
    float value = projected[i];
    if (i < width)
        query[i] = value;
    else if (i < 2 * width)
        keys[*position * width + i - width] = value;
    else
        values[*position * width + i - 2 * width] = value;
}

// A block of attention_threads for each head. Each group of 16 threads keeps a running softmax over its share of the
// tokens, whose keys and values it loads a batch at a time. Then the groups are merged.
__global__ void __launch_bounds__(attention_threads, 1)
    attend(const float* __restrict__ query, const float* __restrict__ keys, const float* __restrict__ values,
           const int* position, float* __restrict__ y, int width) {
    constexpr int lanes = head_size / 4, groups = attention_threads / lanes, batch = 4;
    __shared__ float tops[32], totals[32];
    __shared__ float4 mixed[groups][lanes];
    int group = threadIdx.x / lanes, lane = threadIdx.x % lanes, column = blockIdx.x * head_size + 4 * lane;
    int last = *position;
    float4 q = load4(query + column), sum = {};
    float top = -FLT_MAX, total = 0;
    for (int first = 0; first <= last; first += batch * groups) {
        float4 k[batch], v[batch];
#pragma unroll
        for (int j = 0; j < batch; j++) {
            int t = min(first + j * groups + group, last);
            k[j] = load4(keys + t * width + column), v[j] = load4(values + t * width + column);
        }
#pragma unroll
        for (int j = 0; j < batch; j++) {
            float score = warp_reduce<lanes>(dot(q, k[j]), Sum()) / sqrtf(head_size);
            if (first + j * groups + group > last) score = -INFINITY;
            float new_top = fmaxf(top, score), decay = expf(top - new_top), weight = expf(score - new_top);
            top = new_top, total = total * decay + weight;
            sum = make_float4(sum.x * decay + v[j].x * weight, sum.y * decay + v[j].y * weight,
                              sum.z * decay + v[j].z * weight, sum.w * decay + v[j].w * weight);
        }
    }
    float share = expf(top - block_reduce(top, Max(), -FLT_MAX, tops));
    mixed[group][lane] = make_float4(sum.x * share, sum.y * share, sum.z * share, sum.w * share);
    total = block_reduce(lane == 0 ? total * share : 0.0f, Sum(), 0.0f, totals);
    if (threadIdx.x < head_size) {
        float all = 0;
        for (int g = 0; g < groups; g++) all += reinterpret_cast<const float*>(mixed[g])[threadIdx.x];
        y[blockIdx.x * head_size + threadIdx.x] = all / total;
    }
}

__global__ void gelu(const float* __restrict__ x, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
    y[i] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}

__global__ void add(float* __restrict__ x, const float* __restrict__ change, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += change[i];
}

// An integer that sorts as the float does.
__device__ uint32_t rank_of(float x) {
    uint32_t bits = __float_as_uint(x);
    return bits >> 31 ? ~bits : bits | 0x80000000;
}

// Rules out all that are less than the k-th largest, whose rank it finds a byte at a time. One block, of 256 or more.
__global__ void keep_top(float* logits, int k, int n) {
    __shared__ int counts[256];
    uint32_t least = 0, known = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        if (threadIdx.x < 256) counts[threadIdx.x] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < n; i += blockDim.x) {
            uint32_t rank = rank_of(logits[i]);
            if ((rank & known) == least) atomicAdd(&counts[rank >> shift & 255], 1);
        }
        __syncthreads();
        uint32_t byte = 255;
        while (byte > 0 && counts[byte] < k) k -= counts[byte--];
        least |= byte << shift;
        known |= 255u << shift;
        __syncthreads();
    }
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        if (rank_of(logits[i]) < least) logits[i] = -FLT_MAX;
}

// SplitMix64's output function.
__device__ uint64_t scramble(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// With Gumbel noise added, the largest logit is a sample of softmax(logits / temperature).
__global__ void add_noise(float* logits, float temperature, uint64_t seed, const int* position, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uint64_t bits = scramble(scramble(seed) + ((uint64_t)*position * n + i + 1) * 0x9e3779b97f4a7c15);
    float uniform = ((bits >> 41) + 0.5f) / (1 << 23);
    logits[i] -= temperature * logf(-logf(uniform));
}

// The first of the largest logits becomes the token after this position. One block of picking_threads.
__global__ void pick_largest(const float* __restrict__ logits, const int* position, int* tokens, int n) {
    __shared__ unsigned long long partial[32];
    float top = -INFINITY;
    int token = 0;
    for (int i = threadIdx.x; i < n; i += picking_threads) {
        float logit = logits[i];
        if (logit > top) top = logit, token = i;
    }
    auto best = block_reduce((unsigned long long)rank_of(top) << 32 | uint32_t(~token), Max(), 0ull, partial);
    if (threadIdx.x == 0) tokens[*position + 1] = ~uint32_t(best);
}
