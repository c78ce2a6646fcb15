constexpr int tap_count = 32;

// `samples` starts with the tap_count - 1 samples that came before the first output's own.
__global__ void fir(const float* samples, const float* taps, float* filtered, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = 0; k < tap_count; k++) sum += taps[k] * samples[i + tap_count - 1 - k];
    filtered[i] = sum;
}
