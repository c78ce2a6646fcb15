// Heat in a box whose faces are held at their first temperatures.

__global__ void diffuse_box(const float* __restrict__ u, float* __restrict__ next, float alpha, int nx, int ny,
                            int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x > 0 && x < nx - 1 && y > 0 && y < ny - 1 && z > 0 && z < nz - 1) {
        int plane = nx * ny;
        int i = z * plane + y * nx + x;
        float around = u[i - 1] + u[i + 1] + u[i - nx] + u[i + nx] + u[i - plane] + u[i + plane];
        next[i] = u[i] + alpha * (around - 6.0f * u[i]);
    }
}
