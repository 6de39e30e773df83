#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

extern "C" __global__ void blocks(int *values) {
    using Reduce = cub::BlockReduce<int, 128>;
    using Scan = cub::BlockScan<int, 128>;
    __shared__ Reduce::TempStorage reduce;
    __shared__ Scan::TempStorage scan;
    int value = values[threadIdx.x];
    Scan(scan).InclusiveSum(value, value);
    values[threadIdx.x] = Reduce(reduce).Sum(value);
}
