// Breadth-first search, a level at a time, of a graph in compressed rows. A distance of -1 is not yet known.

__global__ void begin_search(int* distance, bool* reached, int source, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n) return;
    distance[v] = v == source ? 0 : -1;
    reached[v] = false;
}

__global__ void expand(const int* row, const int* col, const int* distance, bool* reached, const int* depth, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n || distance[v] != *depth) return;
    for (int k = row[v]; k < row[v + 1]; k++) reached[col[k]] = true;
}

__global__ void settle(const bool* reached, int* distance, const int* depth, int* found, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n || !reached[v] || distance[v] >= 0) return;
    distance[v] = *depth + 1;
    *found = 1;
}
