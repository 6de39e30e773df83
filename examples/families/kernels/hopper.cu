#include <cooperative_groups.h>
#include <cuda.h>

// Each block reads the element of the next one in its cluster, from that block's shared memory.
extern "C" __global__ void rotate_clusters(int *x) {
    __shared__ int own;
    auto cluster = cooperative_groups::this_cluster();
    own = x[blockIdx.x];
    cluster.sync();
    x[blockIdx.x] = *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
    cluster.sync();
}

// Has the copy engine store the numbers from 0 to 63 as an 8 by 8 tile of the map's tensor.
extern "C" __global__ void store_tile(const __grid_constant__ CUtensorMap map, int column, int row) {
    __shared__ __align__(128) int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x != 0) return;
    unsigned address = __cvta_generic_to_shared(tile);
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 :: "l"(&map), "r"(column), "r"(row), "r"(address) : "memory");
    asm volatile("cp.async.bulk.commit_group;");
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}
