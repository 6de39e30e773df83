// What the composed files need of CUDA's and the system's headers. Reading all of those would take
// most of each build's time.
#include <builtin_types.h>
#include <device_launch_parameters.h>

#define BUILTIN __host__ __device__ __device_builtin__
extern "C" {
__host__ __device__ unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, CUstream_st * = 0);
cudaError_t cudaLaunchKernel(const void *, dim3, dim3, void **, size_t, cudaStream_t);
void exit(int) noexcept;
void free(void *) noexcept;
int atexit(void (*)()) noexcept;
__device__ __device_builtin__ void __syncthreads();
BUILTIN double pow(double, double) noexcept;
BUILTIN double sin(double) noexcept;
BUILTIN double fabs(double) noexcept;
BUILTIN float sqrtf(float) noexcept;
BUILTIN int printf(const char *, ...);
__host__ __device__ void __assert_fail(const char *, const char *, unsigned, const char *) noexcept;
}
__host__ __device__ void *operator new(size_t);
__host__ __device__ void operator delete(void *) noexcept;
__host__ __device__ void operator delete(void *, size_t) noexcept;
#define assert(ok) ((ok) ? void() : __assert_fail(#ok, __FILE__, __LINE__, __PRETTY_FUNCTION__))
