// Internal symbols hold the module id, which comes from the first external symbol. Here that
// differs between targets, so a target cannot work the id out for itself.
#if __CUDA_ARCH__ == 800
extern "C" __global__ void only_on_80() {}
#endif

namespace {
__device__ int counter;
__device__ __noinline__ int next() { return atomicAdd(&counter, 1); }
}

static __device__ __noinline__ int twice(int x) { return 2 * x; }

extern "C" __global__ void anonymous(int *out) { *out = twice(next()); }
