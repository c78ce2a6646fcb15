#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "expect.cuh"

namespace cg = cooperative_groups;

// 96 threads a block.
__global__ void warps(int* failed) {
    const int t = threadIdx.x, lane = t % 32;
    EXPECT(__shfl_sync(~0u, t, 5) == t - lane + 5);
    EXPECT(__shfl_sync(~0u, t, 9, 8) == t / 8 * 8 + 1);
    EXPECT(__shfl_up_sync(~0u, t, 3, 16) == (lane % 16 < 3 ? t : t - 3));
    EXPECT(__shfl_down_sync(~0u, t + 0.5, 2) == (lane > 29 ? t : t + 2) + 0.5);
    EXPECT(__shfl_xor_sync(~0u, 1.5f * t, 1) == 1.5f * (t ^ 1));
    EXPECT(__ballot_sync(~0u, lane % 4 == 0) == 0x11111111);
    EXPECT(__any_sync(~0u, t == 40) == (t / 32 == 1));
    EXPECT(__all_sync(~0u, t != 40) == (t / 32 != 1));
    EXPECT(__uni_sync(~0u, t < 48) == (t / 32 != 1));
    EXPECT(__match_any_sync(~0u, lane / 8) == 0xffu << lane / 8 * 8);
    int same = 0;
    EXPECT(__match_all_sync(~0u, 7ll << 40, &same) == ~0u && same);
    EXPECT(__reduce_add_sync(~0u, lane) == 496);
    EXPECT(__reduce_min_sync(~0u, lane - 5) == -5);
    EXPECT(__reduce_max_sync(~0u, lane - 5u) == ~0u);
    const unsigned half = lane < 16 ? 0xffff : 0xffff0000;
    EXPECT(__reduce_or_sync(half, 1u << lane) == half);
    EXPECT(__syncthreads_count(t % 3 == 0) == 32);
    EXPECT(__syncthreads_or(t == 95));
    EXPECT(!__syncthreads_and(t != 95));
}

// 128 threads a block, and 512 bytes of dynamic shared memory.
__global__ void groups(int* failed) {
    extern __shared__ int reversed[];
    const cg::thread_block block = cg::this_thread_block();
    const int t = block.thread_rank();
    reversed[127 - t] = t + blockIdx.x;
    block.sync();
    EXPECT(reversed[t] == 127 - t + blockIdx.x);
    EXPECT(__isShared(reversed) && !__isShared(failed) && __isGlobal(failed));

    const auto tile = cg::tiled_partition<8>(block);
    EXPECT(cg::reduce(tile, t, cg::plus<int>()) == t / 8 * 64 + 28);
    EXPECT(cg::inclusive_scan(tile, 1.f) == t % 8 + 1);
    EXPECT(cg::reduce(cg::tiled_partition<64>(block), t, cg::greater<int>()) == (t | 63));
    if (t % 2 == 1) {
        const cg::coalesced_group active = cg::coalesced_threads();
        EXPECT(cg::reduce(active, 1, cg::plus<int>()) == active.size());
        EXPECT(active.shfl(t, 0) % 2 == 1);
    }
}

// 128 threads a block.
__global__ void library(int* failed) {
    using Reduce = cub::BlockReduce<float, 128>;
    using Scan = cub::BlockScan<int, 128>;
    using Sort = cub::BlockRadixSort<unsigned, 128, 2>;
    __shared__ Reduce::TempStorage reduce;
    __shared__ Scan::TempStorage scan;
    __shared__ Sort::TempStorage sort;
    const int t = threadIdx.x;
    const float sum = Reduce(reduce).Sum(1.f * t);
    EXPECT(t != 0 || sum == 8128);
    int before = 0;
    Scan(scan).ExclusiveSum(t, before);
    EXPECT(before == t * (t - 1) / 2);
    unsigned keys[2] = {t * 74u % 256, (t * 74u + 37) % 256};
    Sort(sort).Sort(keys, 0, 8);
    EXPECT(keys[0] == 2 * t && keys[1] == 2 * t + 1);
}

// Passes values round the grid three times.
__global__ void ring(int* failed, int* values) {
    const cg::grid_group grid = cg::this_grid();
    const int i = grid.thread_rank(), n = grid.size();
    __shared__ int own;
    if (threadIdx.x == 0) own = blockIdx.x;
    int value = i;
    for (int step = 0; step < 3; ++step) {
        values[i] = value;
        grid.sync();
        value = values[(i + 50) % n];
        grid.sync();
    }
    EXPECT(value == (i + 150) % n && own == blockIdx.x);
}

__global__ void __cluster_dims__(2, 1, 1) clusters(int* failed) {
    __shared__ int mine[32];
    const cg::cluster_group cluster = cg::this_cluster();
    mine[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
    cluster.sync();
    EXPECT(cluster.num_blocks() == 2 && cluster.block_rank() == blockIdx.x % 2);
    EXPECT(cluster.map_shared_rank(mine, cluster.block_rank() ^ 1)[threadIdx.x] == 100 * (blockIdx.x ^ 1) + threadIdx.x);
    cluster.sync();
}
