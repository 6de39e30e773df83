#include "pool.cuh"
#define WIDE 128
struct Half { unsigned short bits; };
struct Pair { Half a; int b; };
struct Hidden { int secret; };
template <class T> struct Params { T a; };

template <class T, int BLOCK, bool CAUSAL>
__global__ void __launch_bounds__(BLOCK) attention(const T *q, T *out, const int *mask, float scale) {
    static_assert(BLOCK > 0, "an empty block");
    *out = *q;
}
template __global__ void attention<float, 32, true>(const float *, float *, const int *, float);
template __global__ void attention<float, 64, true>(const float *, float *, const int *, float);

template <class T> __global__ void given(Params<T> p) {}
void launch() { given<<<1, 1>>>(Params<int>{}); given<<<1, 1>>>(Params<float>{}); }

extern "C" {
__global__ void relu_f32(const float *x, float *y, float scale) {}
__global__ void relu_f16(const Half *x, Half *y, float scale) {}
__global__ void relu_i32(const int *x, int *y) {}
__global__ void cast_f32_f16(const float *x, Half *y) {}
__global__ void cast_f16_i32(const Half *x, int *y) {}
__global__ void other(Pair pair, Hidden hidden, cudaStream_t stream, cudaMemcpyKind kind) {}
__global__ void unbound() {}
}
