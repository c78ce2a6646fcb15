__global__ void scale(const int* x, int* y, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i < n) y[i] = 2 * x[i]; }
__global__ void evens(const int* x, int* y, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i < n && i % 2 == 0) y[i] = x[i]; }
__global__ void pairs(const int* x, int* y, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i < n) { y[2 * i] = x[i]; y[2 * i + 1] = 1; } }
__global__ void flip(const int* x, int* y, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i < n) y[i] = x[n - 1 - i]; }
__global__ void count(const int* x, int* bins, int n) { int i = blockIdx.x * 64 + threadIdx.x; if (i < n) atomicAdd(&bins[x[i] & 3], 1); }

struct Scratch {
    int* data;
    explicit Scratch(int n) { cudaMalloc(&data, n * sizeof(int)); }
    ~Scratch() { cudaFree(data); }
    operator int*() const { return data; }
};
int blocks(int n) { return (n + 63) / 64; }

void written(const int* x, int* y, int n, bool doubles) {
    Scratch a(n), b(2 * n), c(n);
    scale<<<blocks(n), 64>>>(x, a, n);
    pairs<<<blocks(n), 64>>>(a, b, n);
    if (doubles) scale<<<blocks(n), 64>>>(b, c, n); else cudaMemset(c, 0, n * sizeof(int));
    flip<<<blocks(n), 64>>>(c, y, n);
}

void fused(const int* x, int* y, int n) {
    Scratch a(n);
    scale<<<blocks(n), 64>>>(x, a, n);
    scale<<<blocks(n), 64>>>(a, y, n);
}

void half_written(const int* x, int* y, int n) {
    {
        Scratch dirty(n);
        flip<<<blocks(n), 64>>>(x, dirty, n);
        flip<<<blocks(n), 64>>>(dirty, y, n);
    }
    Scratch sparse(n);
    evens<<<blocks(n), 64>>>(y, sparse, n);
    scale<<<blocks(n), 64>>>(sparse, y, n);
}

void histograms(const int* x, int* y, int n, int rounds) {
    for (int round = 0; round < rounds; ++round) {
        Scratch bins(4);
        count<<<blocks(n), 64>>>(x, bins, n);
        cudaMemcpy(y, bins, 4 * sizeof(int), cudaMemcpyDeviceToDevice);
    }
}

void never_written(int* y) {
    Scratch blank(4);
    scale<<<1, 64>>>(blank, y, 4);
}

void again_and_again(const int* x, int* y) {
    for (int round = 0; round < 20; ++round) {
        Scratch sparse(1 << 24);
        evens<<<1, 64>>>(round == 0 ? x : y, sparse, 64);
        scale<<<1, 64>>>(sparse, y, 64);
    }
}

__global__ void step(const int* a, int* b) { *b = *a + 1; }
__global__ void either(int* a, int* b) { atomicAdd(threadIdx.x > 2 ? a : b + threadIdx.x % 2, 1); }
__global__ void behind(int** sum) { atomicAdd(*sum, 1); }
void accumulates(int* y, int steps) {
    Scratch a(1), b(1), spare(1), seeded(2), sum(1), table(2);
    for (int i = 0; i < steps; i++) step<<<1, 1>>>(a, b), std::swap(a.data, b.data);
    cudaMemset(seeded, 0, 4);
    either<<<1, 4>>>(spare, seeded);
    cudaMemcpy(table, &sum.data, 8, cudaMemcpyDefault);
    behind<<<1, 4>>>((int**)table.data);
    y[0] = a[0], y[1] = seeded[1], y[2] = sum[0];
}

void rounded(const int* x, int* y, size_t n) {
    Scratch a(64 * int(ceil(n / 64.0))), b((int(n) + 31) & ~31);
    scale<<<blocks(n), 64>>>(x, a, n);
    flip<<<blocks(n), 64>>>(a, b, n);
    flip<<<blocks(n), 64>>>(b, y, n);
}

__global__ void mark(int* flags, int i) { flags[i] = 1; }
__global__ void total(const int* flags, int* y) { *y += flags[0] + flags[1] + flags[2]; }
void fresh_in_each_trip(int* y, int rounds) {
    *y = 0;
    for (int round = 0; round < rounds; round++) {
        Scratch flags(3);
        mark<<<1, 1>>>(flags, round);
        total<<<1, 1>>>(flags, y);
    }
}
