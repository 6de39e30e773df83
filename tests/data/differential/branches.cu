// Text that differs between targets, and between lists.
#include <assert.h>

__device__ const int built_for[] = {__CUDA_ARCH_LIST__};

extern "C" __global__ void branches(int *out) {
    assert(out);
    out[0] = built_for[threadIdx.x];
#if __CUDA_ARCH__ == 860
    out[1] = 86;
#elif __CUDA_ARCH__ >= 1200
    out[1] = 120;
#endif
}
