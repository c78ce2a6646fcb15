// One step of Adam on one tensor. `rate` includes the correction for bias.

__global__ void first_moment(float* m, const float* gradient, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) m[i] = 0.9f * m[i] + 0.1f * gradient[i];
}

__global__ void second_moment(float* v, const float* gradient, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) v[i] = 0.999f * v[i] + 0.001f * gradient[i] * gradient[i];
}

__global__ void update_weights(float* weights, const float* m, const float* v, float rate, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) weights[i] -= rate * m[i] / (sqrtf(v[i]) + 1e-8f);
}
