#include <algorithm>
#include <cassert>
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                          \
    do {                                                                                     \
        const cudaError_t status = (call);                                                   \
        if (status != cudaSuccess) {                                                         \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status));  \
            exit(1);                                                                         \
        }                                                                                    \
    } while (0)
#define LAUNCH(kernel, count, ...) kernel<<<blocks_for(count), 64>>>(__VA_ARGS__, count)

template <class T>
__global__ void scale(const T* x, T* y, T a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i];
}
__global__ void add(float* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a;
}
__global__ void mark(int* y, uint3 d = make_uint3(7, 8, 9)) { y[threadIdx.x] = d.x + d.z; }

inline int blocks_for(int n, int per = 64) { return (n + per - 1) / per; }

void chain(const float* x, float* y, int n, float a) {
    assert(n % 2 == 0);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    float* doubled;
    CHECK(cudaMalloc(&doubled, n * sizeof(float)));
    scale<<<dim3(blocks_for(n)), dim3(64), 0, stream>>>(x, doubled, 2.0f, n);
    LAUNCH(add, n, doubled, std::max(a, 1.0f));
    CHECK(cudaMemcpyAsync(y, doubled, n * sizeof(float), cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaFree(doubled));
}

void other_ways(float* y, int n) {
    CHECK(cudaMemset(y, 0, n * sizeof(float)));
    float one = 1;
    void* arguments[] = {&y, &one, &n};
    CHECK(cudaLaunchKernel((void*)add, blocks_for(n), 64, arguments, 0, nullptr));
    cudaLaunchConfig_t configuration = {};
    configuration.gridDim = blocks_for(n);
    configuration.blockDim = 64;
    CHECK(cudaLaunchKernelEx(&configuration, add, y, 2, n));
    void (*const kernel)(float*, float, int) = add;
    kernel<<<blocks_for(n), 64>>>(y, 4, n);
}

void pick(float* y, int n, int mode) {
    switch (mode) {
        case 0: LAUNCH(add, n, y, 1);
        case 1: LAUNCH(add, n, y, 10); break;
        case 2:
        case 3: return;
        default:
            if (mode < 0) {
                fprintf(stderr, "bad mode %d\n", mode);
                exit(2);
            }
            if (mode > 10 && mode % 2 == 0) LAUNCH(add, n, y, 100);
    }
    LAUNCH(add, n, y, 1000);
}

int next_power_of_two(int n) {
    int power = 1;
    while (power < n) power *= 2;
    return power;
}

int half_of_the_device() {
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    return device.maxThreadsPerBlock / 2 + device.warpSize;
}

// Nothing calls this, so it needn't compile.
int main() { return missing(undeclared); }
