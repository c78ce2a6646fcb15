// A D2Q9 lattice Boltzmann fluid on a torus, with BGK collisions. Each direction has a plane of the array.

constexpr int lattice_directions = 9;

__constant__ int lattice_x[lattice_directions] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
__constant__ int lattice_y[lattice_directions] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant__ float lattice_weight[lattice_directions] = {4.0f / 9,  1.0f / 9,  1.0f / 9,  1.0f / 9, 1.0f / 9,
                                                         1.0f / 36, 1.0f / 36, 1.0f / 36, 1.0f / 36};

__global__ void stream_and_collide(const float* __restrict__ from, float* __restrict__ to, float omega, int nx,
                                   int ny) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= nx || y >= ny) return;

    float f[lattice_directions];
    float density = 0, ux = 0, uy = 0;
#pragma unroll
    for (int q = 0; q < lattice_directions; q++) {
        int source_x = (x - lattice_x[q] + nx) % nx;
        int source_y = (y - lattice_y[q] + ny) % ny;
        f[q] = from[(q * ny + source_y) * nx + source_x];
        density += f[q];
        ux += lattice_x[q] * f[q];
        uy += lattice_y[q] * f[q];
    }
    ux /= density;
    uy /= density;

    float speed_squared = ux * ux + uy * uy;
#pragma unroll
    for (int q = 0; q < lattice_directions; q++) {
        float along = lattice_x[q] * ux + lattice_y[q] * uy;
        float equilibrium =
            lattice_weight[q] * density * (1.0f + 3.0f * along + 4.5f * along * along - 1.5f * speed_squared);
        to[(q * ny + y) * nx + x] = f[q] + omega * (equilibrium - f[q]);
    }
}
