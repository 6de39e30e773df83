#include <cuda_fp16.h>

__constant__ float weights[2];
namespace {
template <class T> __global__ void weigh(const T *x, const T *bias, T *y) {
    y[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x] + (bias ? *bias : 0);
}
}
void instantiate() { weigh<float><<<1, 1>>>(nullptr, nullptr, nullptr); }

extern "C" __global__ void slow(float *y, float value) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    y[threadIdx.x] = value;
}

extern "C" __global__ void slow_copy(const float *x, float *y) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    y[threadIdx.x] = x[threadIdx.x];
}

extern "C" __global__ void widen(const __half *x, void *y) { *(float *)y = *x; }

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void late() {}
#endif

template <class T> __global__ void late_value(T *y, T value) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    y[threadIdx.x] = value;
}
