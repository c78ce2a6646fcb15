// One explicit step of the heat equation. The border keeps its temperature.
__global__ void diffuse(const float* now, float* next, float rate, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    int i = y * w + x;
    float change = 0;
    if (x > 0 && x < w - 1 && y > 0 && y < h - 1)
        change = now[i - 1] + now[i + 1] + now[i - w] + now[i + w] - 4 * now[i];
    next[i] = now[i] + rate * change;
}
