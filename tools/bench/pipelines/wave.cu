// An acoustic wave, of second order in time and eighth in space. A margin as wide as the stencil stays at rest.

constexpr int wave_radius = 4;

__constant__ float second_derivative[wave_radius + 1] = {-205.0f / 72, 8.0f / 5, -1.0f / 5, 8.0f / 315, -1.0f / 560};

__global__ void propagate(float* __restrict__ next, const float* __restrict__ current,
                          const float* __restrict__ previous, const float* __restrict__ velocity, float dt_over_dx,
                          int nx, int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int z = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < wave_radius || x >= nx - wave_radius || z < wave_radius || z >= nz - wave_radius) return;
    int i = z * nx + x;
    float laplacian = 2.0f * second_derivative[0] * current[i];
#pragma unroll
    for (int r = 1; r <= wave_radius; r++) {
        laplacian +=
            second_derivative[r] * (current[i - r] + current[i + r] + current[i - r * nx] + current[i + r * nx]);
    }
    float courant = velocity[i] * dt_over_dx;
    next[i] = 2.0f * current[i] - previous[i] + courant * courant * laplacian;
}

__global__ void inject(float* pressure, const float* wavelet, int step, int x, int z, int nx) {
    pressure[z * nx + x] += wavelet[step];
}
