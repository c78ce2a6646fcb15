// The steps of a Llama-style transformer, for one token.
#include <float.h>

__device__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

__global__ void embed(const float* table, int token, float* x, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < width) x[i] = table[token * width + i];
}

// One block of whole warps.
__global__ void rms_norm(const float* x, const float* gain, float* y, int width) {
    __shared__ float partial[32];
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) sum += x[i] * x[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    float total = 0;
    for (int warp = 0; warp < blockDim.x / 32; warp++) total += partial[warp];
    float scale = rsqrtf(total / width + 1e-5f);
    for (int i = threadIdx.x; i < width; i += blockDim.x) y[i] = x[i] * scale * gain[i];
}

// A warp for each row. `columns` is a multiple of 4.
__global__ void matvec(const float* matrix, const float* x, float* y, int rows, int columns) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    const float4* weights = reinterpret_cast<const float4*>(matrix + (size_t)row * columns);
    float sum = 0;
    for (int k = lane; k < columns / 4; k += 32) {
        float4 a = weights[k], b = reinterpret_cast<const float4*>(x)[k];
        sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
    sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

// Rotary position embedding: a thread for each pair of values.
__global__ void rotate(float* x, int position, int head_size, int width) {
    int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i >= width) return;
    float angle = position * powf(10000.0f, -(float)(i % head_size) / head_size);
    float c = cosf(angle), s = sinf(angle), a = x[i], b = x[i + 1];
    x[i] = a * c - b * s;
    x[i + 1] = a * s + b * c;
}

// A block for each head, with a float of shared memory for each of the `count` tokens so far.
__global__ void attend(const float* query, const float* keys, const float* values, float* y, int count, int head_size,
                       int width) {
    extern __shared__ float scores[];
    int head = blockIdx.x * head_size;
    for (int t = threadIdx.x; t < count; t += blockDim.x) {
        float dot = 0;
        for (int k = 0; k < head_size; k++) dot += query[head + k] * keys[t * width + head + k];
        scores[t] = dot * rsqrtf(head_size);
    }
    __syncthreads();
    for (int k = threadIdx.x; k < head_size; k += blockDim.x) {
        float top = -FLT_MAX, total = 0, sum = 0;
        for (int t = 0; t < count; t++) top = fmaxf(top, scores[t]);
        for (int t = 0; t < count; t++) {
            float weight = expf(scores[t] - top);
            total += weight;
            sum += weight * values[t * width + head + k];
        }
        y[head + k] = sum / total;
    }
}

__global__ void swiglu(const float* gate, const float* up, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = gate[i] / (1.0f + expf(-gate[i])) * up[i];
}

__global__ void accumulate(float* x, const float* change, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += change[i];
}
