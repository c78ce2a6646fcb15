// y = A x, for a sparse matrix in compressed rows.
__global__ void spmv(const int* row, const int* col, const float* val, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = row[i]; k < row[i + 1]; k++) sum += val[k] * x[col[k]];
    y[i] = sum;
}
