// The loudness envelope of one audio channel. Samples before the first are zero.

constexpr int channel_count = 32;
constexpr int band_taps = 8;

__global__ void calibrate(const float* in, float* out, const float* gain, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * *gain;
}

__global__ void emphasise(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] - (i > 0 ? 0.97f * in[i - 1] : 0.0f);
}

__global__ void band_pass(const float* in, float* out, const float* taps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = 0; k < band_taps; k++) sum += i >= k ? taps[k] * in[i - k] : 0.0f;
    out[i] = sum;
}

__global__ void rectify(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = fabsf(in[i]);
}

__global__ void average(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = 0; k < 4; k++) sum += i >= k ? in[i - k] : 0.0f;
    out[i] = 0.25f * sum;
}

__global__ void decibels(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 20.0f * log10f(in[i] + 1e-3f);
}
