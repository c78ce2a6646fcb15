// An unsharp mask: a grey picture gains its difference from a Gaussian blur of itself.
#include <cstddef>
#include <cstdint>

template <class T>
struct Pitched {
    T* data;
    size_t pitch;  // in bytes, as cudaMallocPitch gives it
    int width, height;

    __device__ bool contains(int x, int y) const { return x < width && y < height; }
    __device__ T& operator()(int x, int y) const { return ((T*)((const char*)data + y * pitch))[x]; }
    __device__ T clamped(int x, int y) const { return (*this)(min(max(x, 0), width - 1), min(max(y, 0), height - 1)); }
};

constexpr int gaussian_radius = 3;

__constant__ float gaussian[2 * gaussian_radius + 1] = {0.0366f, 0.1113f, 0.2167f, 0.2708f, 0.2167f, 0.1113f, 0.0366f};

__global__ void blur_rows(Pitched<const uint8_t> in, Pitched<float> out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (!out.contains(x, y)) return;
    float sum = 0;
    for (int k = -gaussian_radius; k <= gaussian_radius; k++)
        sum += gaussian[k + gaussian_radius] * in.clamped(x + k, y);
    out(x, y) = sum;
}

__global__ void blur_columns(Pitched<float> in, Pitched<float> out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (!out.contains(x, y)) return;
    float sum = 0;
    for (int k = -gaussian_radius; k <= gaussian_radius; k++)
        sum += gaussian[k + gaussian_radius] * in.clamped(x, y + k);
    out(x, y) = sum;
}

// Differences under the threshold are taken for noise.
__global__ void find_detail(Pitched<const uint8_t> image, Pitched<float> blurred, Pitched<float> detail,
                            float threshold) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (!detail.contains(x, y)) return;
    float difference = image(x, y) - blurred(x, y);
    detail(x, y) = fabsf(difference) < threshold ? 0.0f : difference;
}

__global__ void add_detail(Pitched<const uint8_t> image, Pitched<float> detail, Pitched<uint8_t> out, float amount) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (!out.contains(x, y)) return;
    float value = image(x, y) + amount * detail(x, y);
    out(x, y) = static_cast<uint8_t>(fminf(fmaxf(value, 0.0f), 255.0f) + 0.5f);
}
