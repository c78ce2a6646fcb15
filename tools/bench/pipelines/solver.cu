// The vector steps of conjugate gradients. Scalars stay in device memory.

constexpr int dot_blocks = 1024;
constexpr float solver_tolerance = 1e-4f;
constexpr int solver_max_steps = 10000;

// Of 256 threads; thread 0 gets the result.
__device__ float block_sum(float value) {
    __shared__ float warps[8];
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    float total = 0;
    for (int warp = 0; warp < 8; warp++) total += warps[warp];
    return total;
}

__global__ void dot_parts(const float* a, const float* b, float* parts, int n) {
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) parts[blockIdx.x] = sum;
}

__global__ void add_parts(const float* parts, float* total, int count) {
    float sum = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) sum += parts[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) *total = sum;
}

__global__ void begin_solve(const float* b, float* x, float* r, float* p, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    x[i] = 0;
    r[i] = p[i] = b[i];
}

__global__ void descend(float* x, float* r, const float* p, const float* q, const float* rr, const float* pq, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float alpha = *rr / *pq;
    x[i] += alpha * p[i];
    r[i] -= alpha * q[i];
}

__global__ void redirect(float* p, const float* r, const float* next, const float* rr, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) p[i] = r[i] + *next / *rr * p[i];
}
