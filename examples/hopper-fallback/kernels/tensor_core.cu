#include <cuda_fp16.h>

// wgmma reads 8 x 8 tiles: here the two tiles of a row group lie side by side.
__device__ void stage(__half *tiles, const float *matrix, int rows) {
    for (int i = threadIdx.x; i < rows * 16; i += 128) {
        int row = i / 16, k = i % 16;
        tiles[row / 8 * 128 + k / 8 * 64 + row % 8 * 8 + k % 8] = __float2half(matrix[i]);
    }
}

// The address, then the bytes to the next tile along k and to the next row group, each over 16.
__device__ unsigned long long descriptor(const __half *tiles) {
    return (__cvta_generic_to_shared(tiles) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
}

// The same product as in portable.cu, with an instruction that only sm_90a has.
extern "C" __global__ void multiply(const float *a, const float *b, float *c) {
    __shared__ __align__(128) __half a_tiles[64 * 16];
    __shared__ __align__(128) __half b_tiles[8 * 16];
    stage(a_tiles, a, 64);
    stage(b_tiles, b, 8);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();

    float d[4] = {};
    asm volatile(
        "wgmma.fence.sync.aligned;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;\n"
        "wgmma.commit_group.sync.aligned;\n"
        "wgmma.wait_group.sync.aligned 0;"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "l"(descriptor(a_tiles)), "l"(descriptor(b_tiles))
        : "memory");

    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    for (int i = 0; i < 4; i++) c[(row + i / 2 * 8) * 8 + column + i % 2] = d[i];
}
