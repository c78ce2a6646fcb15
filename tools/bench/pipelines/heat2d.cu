// Heat in a plate with insulated edges. The n × n cells are ringed by ghost cells, so a row has n + 2.

__global__ void refresh_ghosts(float* u, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
    if (i > n) return;
    int stride = n + 2;
    u[i] = u[stride + i];
    u[(n + 1) * stride + i] = u[n * stride + i];
    u[i * stride] = u[i * stride + 1];
    u[i * stride + n + 1] = u[i * stride + n];
}

__global__ void diffuse_plate(const float* u, float* next, float alpha, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 1;
    int y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (x > n || y > n) return;
    int stride = n + 2;
    int i = y * stride + x;
    next[i] = u[i] + alpha * (u[i - 1] + u[i + 1] + u[i - stride] + u[i + stride] - 4.0f * u[i]);
}
