// It compiles only with the folders and definitions of the target that its graph is like.
#include "offset.h"

static_assert(COPIES == 3 && SCALE == 1 && WIDTH == 5);

__global__ void repeat(const int* x, int* y) { y[blockIdx.x * COPIES + threadIdx.x] = x[blockIdx.x] + OFFSET; }

void spread(const int* x, int* y, int n) { repeat<<<n, COPIES>>>(x, y); }
