// Six steps from scene light to display values, each a pass over the whole picture.

__global__ void subtract_black(const float* in, float* out, float black, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = fmaxf(in[i] - black, 0.0f);
}

__global__ void expose(const float* in, float* out, float gain, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * gain;
}

// Reinhard's curve.
__global__ void compress(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] / (1.0f + in[i]);
}

// A gamma of 2.
__global__ void encode(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = sqrtf(in[i]);
}

__global__ void stretch(const float* in, float* out, float contrast, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = (in[i] - 0.5f) * contrast + 0.5f;
}

__global__ void clip(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = fminf(fmaxf(in[i], 0.0f), 1.0f);
}
