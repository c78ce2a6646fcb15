// Shallow water in a walled basin, by finite volumes with Rusanov's flux. Face i lies between cells i - 1 and i.

#define IDX(i, j, width) ((j) * (width) + (i))

constexpr float gravity = 9.81f;

// Depth, and momentum across a face and along it; or the flux of each.
struct Water {
    float depth, across, along;
};

__device__ Water rusanov(Water l, Water r) {
    float ul = l.across / l.depth, ur = r.across / r.depth;
    float speed = fmaxf(fabsf(ul) + sqrtf(gravity * l.depth), fabsf(ur) + sqrtf(gravity * r.depth));
    float pressure = 0.5f * gravity * (l.depth * l.depth + r.depth * r.depth);
    return {0.5f * (l.across + r.across - speed * (r.depth - l.depth)),
            0.5f * (l.across * ul + r.across * ur + pressure - speed * (r.across - l.across)),
            0.5f * (l.along * ul + r.along * ur - speed * (r.along - l.along))};
}

__global__ void flux_x(const float* h, const float* hu, const float* hv, float* fh, float* fhu, float* fhv, int nx,
                       int ny) {
    int face = blockIdx.x * blockDim.x + threadIdx.x;
    if (face >= (nx + 1) * ny) return;
    int i = face % (nx + 1), j = face / (nx + 1);
    int west = IDX(max(i - 1, 0), j, nx), east = IDX(min(i, nx - 1), j, nx);
    Water l = {h[west], hu[west], hv[west]}, r = {h[east], hu[east], hv[east]};
    // Beyond a wall is the mirror image of the cell before it.
    if (i == 0) l.across = -l.across;
    if (i == nx) r.across = -r.across;
    Water flux = rusanov(l, r);
    fh[face] = flux.depth;
    fhu[face] = flux.across;
    fhv[face] = flux.along;
}

__global__ void flux_y(const float* h, const float* hu, const float* hv, float* gh, float* ghu, float* ghv, int nx,
                       int ny) {
    int face = blockIdx.x * blockDim.x + threadIdx.x;
    if (face >= nx * (ny + 1)) return;
    int i = face % nx, j = face / nx;
    int south = IDX(i, max(j - 1, 0), nx), north = IDX(i, min(j, ny - 1), nx);
    Water l = {h[south], hv[south], hu[south]}, r = {h[north], hv[north], hu[north]};
    if (j == 0) l.across = -l.across;
    if (j == ny) r.across = -r.across;
    Water flux = rusanov(l, r);
    gh[face] = flux.depth;
    ghv[face] = flux.across;
    ghu[face] = flux.along;
}

__global__ void apply_fluxes(float* h, float* hu, float* hv, const float* fh, const float* fhu, const float* fhv,
                             const float* gh, const float* ghu, const float* ghv, float dt_over_dx, int nx, int ny) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= nx * ny) return;
    int i = cell % nx, j = cell / nx;
    int west = IDX(i, j, nx + 1), east = IDX(i + 1, j, nx + 1), south = IDX(i, j, nx), north = IDX(i, j + 1, nx);
    float dh = fh[east] - fh[west] + gh[north] - gh[south];
    float dhu = fhu[east] - fhu[west] + ghu[north] - ghu[south];
    float dhv = fhv[east] - fhv[west] + ghv[north] - ghv[south];
    h[cell] -= dt_over_dx * dh;
    hu[cell] -= dt_over_dx * dhu;
    hv[cell] -= dt_over_dx * dhv;
}
