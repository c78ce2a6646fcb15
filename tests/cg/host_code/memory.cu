#include <chrono>
#include <cstdio>
#include <iostream>
#include <vector>

__constant__ float taps[100];

__global__ void apply(const float* table, float* y) { y[threadIdx.x] = table[threadIdx.x] + taps[threadIdx.x]; }
__global__ void twice(float* y) { y[threadIdx.x] *= 2; }
__global__ void sample(cudaTextureObject_t rows, cudaTextureObject_t line, float* y) {
    y[threadIdx.x] = tex2D<float>(rows, threadIdx.x + 1.5f, 1.5f) + tex1Dfetch<float>(line, threadIdx.x);
}

void tables(float* y, float late) {
    std::vector<float> table(100);
    float host_taps[100];
    for (int i = 0; i < 100; i++) table[i] = i * i, host_taps[i] = i == 7 ? late : 1000;
    float* d_table;
    cudaMalloc(&d_table, sizeof host_taps);
    cudaMemcpy(d_table, table.data(), sizeof host_taps, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(taps, host_taps, sizeof host_taps);
    apply<<<1, 100>>>(d_table, y);
}

float sum_on_host(const float* y, int rounds) {
    std::vector<float> copy(100);
    float sum = 0;
    for (int round = 0; round < rounds; round++) {
        cudaMemcpy(copy.data(), y, 400, cudaMemcpyDeviceToHost);
        sum += copy[round] + copy[99];
    }
    return sum;
}

void managed(float* y) {
    float* shared;
    cudaMallocManaged(&shared, 4 * sizeof(float));
    for (int i = 0; i < 4; i++) shared[i] = i + 1;
    twice<<<1, 4>>>(shared);
    cudaDeviceSynchronize();
    y[0] = shared[3] + shared[0];
    cudaFree(shared);
}

void textures(const float* x, float* y) {
    cudaArray_t array;
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaMallocArray(&array, &format, 3, 2);
    cudaMemcpy2DToArray(array, 0, 0, x, 12, 12, 2, cudaMemcpyHostToDevice);
    float* flat;
    cudaMalloc(&flat, 24);
    cudaMemcpy(flat, x, 24, cudaMemcpyHostToDevice);

    cudaResourceDesc resource = {};
    cudaTextureDesc how = {};
    cudaTextureObject_t rows, line;
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    cudaCreateTextureObject(&rows, &resource, &how, nullptr);
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {flat, format, 24};
    cudaCreateTextureObject(&line, &resource, &how, nullptr);
    sample<<<1, 3>>>(rows, line, y);
    cudaDestroyTextureObject(rows);
    cudaFreeArray(array);
}

float level = 2;
float *current, *spare;
const std::vector<int> offsets{3, 4};

void advance() {
    twice<<<1, 4>>>(current);
    current[0] = level + offsets[1];
    std::swap(current, spare);
}

void report(int step, float value) {
    const auto start = std::chrono::steady_clock::now();
    printf("step %zu: %5.1f%% \"%s\"\n", size_t(step), value, value > 1 ? "high" : "low");
    std::cout << "and " << step << std::endl;
    printf("%f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
