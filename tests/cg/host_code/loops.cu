#include <cassert>
#include <utility>

__global__ void halve(const float* from, float* to, int n) {
    int i = threadIdx.x;
    if (i < n) to[i] = from[i] / 2;
}
__global__ void largest(const float* x, float* most, int n) {
    float m = 0;
    for (int i = 0; i < n; i++) m = fmaxf(m, x[i]);
    *most = m;
}
__global__ void add(float* y, float a) { y[threadIdx.x] += a; }
__global__ void count_down(float* y, bool* again) {
    if (y[threadIdx.x] > 0) y[threadIdx.x] -= 1, *again = true;
}

void steps(float* a, float* b, int n, int count) {
    for (int step = 0; step < count; step++) {
        halve<<<1, 32>>>(a, b, n);
        std::swap(a, b);
    }
    add<<<1, n>>>(a, 1000);
}

int converge(float* x, int n, float tolerance, int most_steps) {
    float residual = 1e9, *d_residual;
    cudaMalloc(&d_residual, sizeof(float));
    int step = 0;
    while (residual > tolerance && step < most_steps) {
        halve<<<1, 32>>>(x, x, n);
        largest<<<1, 1>>>(x, d_residual, n);
        cudaMemcpy(&residual, d_residual, sizeof(float), cudaMemcpyDeviceToHost);
        ++step;
    }
    cudaFree(d_residual);
    return step;
}

int until_flag(float* y, int n) {
    bool again, *d_again;
    cudaMalloc(&d_again, sizeof again);
    int rounds = 0;
    do {
        again = false;
        cudaMemcpy(d_again, &again, sizeof again, cudaMemcpyHostToDevice);
        count_down<<<1, n>>>(y, d_again);
        cudaMemcpy(&again, d_again, sizeof again, cudaMemcpyDeviceToHost);
        rounds++;
    } while (again);
    return rounds;
}

int jumps(float* y, int limit) {
    static const float weights[3] = {1, 10, 100};
    for (int outer = 0; outer < 50; outer++) {
        if (outer % 4 == 3) continue;
        for (int inner = 0; inner <= outer; inner++) {
            float* scratch;
            cudaMalloc(&scratch, sizeof(float));
            add<<<1, 1>>>(y, weights[inner % 3]);
            cudaMemcpy(scratch, y, sizeof(float), cudaMemcpyDefault);
            float seen;
            cudaMemcpy(&seen, scratch, sizeof(float), cudaMemcpyDefault);
            cudaFree(scratch);
            assert(seen > 0);
            if (seen > limit) return 100 * outer + inner;
            if (inner == 2) break;
        }
    }
    return -1;
}

void many(float* y) {
    for (int i = 0; i < 5000; i++) add<<<1, 1>>>(y, i & 1);
}
