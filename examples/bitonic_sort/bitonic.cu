// One step of a bitonic sort: each thread orders two keys `stride` apart, within sorted runs of `run` keys.
__global__ void compare_exchange(unsigned* keys, unsigned run, unsigned stride, unsigned n) {
    unsigned pair = blockIdx.x * blockDim.x + threadIdx.x;
    if (pair >= n / 2) return;
    unsigned i = 2 * pair - (pair & (stride - 1));
    unsigned low = keys[i], high = keys[i + stride];
    bool ascending = (i & run) == 0;
    if ((low > high) == ascending) {
        keys[i] = high;
        keys[i + stride] = low;
    }
}
