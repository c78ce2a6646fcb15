// One step of a two-dimensional electromagnetic field on a Yee grid, driven along its first row.

__global__ void update_ey(float* ey, const float* hz, const float* source, int step, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    int i = y * n + x;
    ey[i] = y == 0 ? source[step] : ey[i] - 0.5f * (hz[i] - hz[i - n]);
}

__global__ void update_ex(float* ex, const float* hz, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 || x >= n || y >= n) return;
    int i = y * n + x;
    ex[i] -= 0.5f * (hz[i] - hz[i - 1]);
}

__global__ void update_hz(float* hz, const float* ex, const float* ey, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n - 1 || y >= n - 1) return;
    int i = y * n + x;
    hz[i] -= 0.7f * (ex[i + 1] - ex[i] + ey[i + n] - ey[i]);
}
