// An ordinary CUDA program that finds the edges in a picture. edges.cg imports its kernels as they are.
#include <cstdint>
#include <cstdio>
#include <vector>

#define TILE 16

// Past the border, the nearest pixel repeats.
template <class T>
__device__ T pixel(const T* image, int x, int y, int w, int h) {
    return image[min(max(y, 0), h - 1) * w + min(max(x, 0), w - 1)];
}

__global__ void blur(const uint8_t* image, uint8_t* smooth, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    int sum = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) sum += (2 - abs(dx)) * (2 - abs(dy)) * pixel(image, x + dx, y + dy, w, h);
    }
    smooth[y * w + x] = (sum + 8) / 16;
}

__global__ void sobel_x(const uint8_t* image, float* gx, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    int sum = 0;
    for (int d = -1; d <= 1; d++)
        sum += (2 - abs(d)) * (pixel(image, x + 1, y + d, w, h) - pixel(image, x - 1, y + d, w, h));
    gx[y * w + x] = sum;
}

__global__ void sobel_y(const uint8_t* image, float* gy, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    int sum = 0;
    for (int d = -1; d <= 1; d++)
        sum += (2 - abs(d)) * (pixel(image, x + d, y + 1, w, h) - pixel(image, x + d, y - 1, w, h));
    gy[y * w + x] = sum;
}

__global__ void magnitude(const float* gx, const float* gy, float* strength, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) strength[i] = sqrtf(gx[i] * gx[i] + gy[i] * gy[i]);
}

// Keeps a pixel only if it is stronger than its two neighbours across the edge.
__global__ void thin(const float* strength, const float* gx, const float* gy, float* ridge, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    int i = y * w + x;
    const float tan_22_degrees = 0.41421356f;
    int dx = fabsf(gx[i]) < tan_22_degrees * fabsf(gy[i]) ? 0 : gx[i] < 0 ? -1 : 1;
    int dy = fabsf(gy[i]) < tan_22_degrees * fabsf(gx[i]) ? 0 : gy[i] < 0 ? -1 : 1;
    float here = strength[i];
    bool peak = here > pixel(strength, x + dx, y + dy, w, h) && here >= pixel(strength, x - dx, y - dy, w, h);
    ridge[i] = peak ? here : 0.0f;
}

__global__ void binarise(const float* ridge, uint8_t* mask, float threshold, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) mask[i] = ridge[i] > threshold ? 255 : 0;
}

int main() {
    const int w = 640, h = 480, n = w * h;
    std::vector<uint8_t> picture(n);
    for (int i = 0; i < n; i++) picture[i] = (i % w / 40 + i / w / 40) % 2 * 200;

    uint8_t* bytes;
    float* floats;
    cudaMalloc(&bytes, 3 * n);
    cudaMalloc(&floats, 4 * n * sizeof(float));
    uint8_t *image = bytes, *smooth = bytes + n, *mask = bytes + 2 * n;
    float *gx = floats, *gy = floats + n, *strength = floats + 2 * n, *ridge = floats + 3 * n;
    cudaMemcpy(image, picture.data(), n, cudaMemcpyHostToDevice);

    dim3 block(TILE, TILE), grid((w + TILE - 1) / TILE, (h + TILE - 1) / TILE);
    blur<<<grid, block>>>(image, smooth, w, h);
    sobel_x<<<grid, block>>>(smooth, gx, w, h);
    sobel_y<<<grid, block>>>(smooth, gy, w, h);
    magnitude<<<(n + 255) / 256, 256>>>(gx, gy, strength, n);
    thin<<<grid, block>>>(strength, gx, gy, ridge, w, h);
    binarise<<<(n + 255) / 256, 256>>>(ridge, mask, 60.0f, n);

    if (cudaError_t error = cudaMemcpy(picture.data(), mask, n, cudaMemcpyDeviceToHost)) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    int count = 0;
    for (uint8_t value : picture) count += value != 0;
    printf("%d of %d pixels lie on an edge\n", count, n);
}
