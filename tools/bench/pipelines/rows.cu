// Classifies each row of a matrix. A warp takes a row.
#include <float.h>

constexpr int row_length = 64;

__device__ float row_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

__global__ void normalise(const float* in, float* out, int rows) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0, squares = 0;
    for (int c = lane; c < row_length; c += 32) {
        float value = in[row * row_length + c];
        sum += value;
        squares += value * value;
    }
    float mean = row_sum(sum) / row_length;
    float scale = rsqrtf(row_sum(squares) / row_length - mean * mean + 1e-5f);
    for (int c = lane; c < row_length; c += 32) out[row * row_length + c] = (in[row * row_length + c] - mean) * scale;
}

__global__ void score(const float* in, const float* weight, const float* bias, float* out, int rows) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    for (int c = lane; c < row_length; c += 32)
        out[row * row_length + c] = in[row * row_length + c] * weight[c] + bias[c];
}

__global__ void softmax(const float* in, float* out, int rows) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float top = -FLT_MAX, sum = 0;
    for (int c = lane; c < row_length; c += 32) top = fmaxf(top, in[row * row_length + c]);
    for (int offset = 16; offset > 0; offset /= 2) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, offset));
    for (int c = lane; c < row_length; c += 32) sum += expf(in[row * row_length + c] - top);
    float scale = 1.0f / row_sum(sum);
    for (int c = lane; c < row_length; c += 32)
        out[row * row_length + c] = expf(in[row * row_length + c] - top) * scale;
}

__global__ void argmax(const float* in, int* best, int rows) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float top = -FLT_MAX;
    int where = 0;
    for (int c = lane; c < row_length; c += 32) {
        if (in[row * row_length + c] > top) top = in[row * row_length + c], where = c;
    }
    for (int offset = 16; offset > 0; offset /= 2) {
        float other = __shfl_xor_sync(0xffffffff, top, offset);
        int there = __shfl_xor_sync(0xffffffff, where, offset);
        if (other > top || (other == top && there < where)) top = other, where = there;
    }
    if (lane == 0) best[row] = where;
}
