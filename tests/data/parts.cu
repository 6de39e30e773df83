// Every way in which kernels of different parts could depend on each other.
#include <cstdio>
#include <cuda_fp16.h>

#ifdef SHARING
__device__ int total;
__constant__ int factor = 3;
__managed__ int managed;
static __device__ int twice(int x) { return 2 * x; }
static __device__ int thrice(int x) { return 3 * x; }
__device__ int (*table[2])(int) = {twice, thrice};
__device__ int (*remembered)(int);
// In parts, the slot of a function's static variable follows those of all other variables.
__device__ __noinline__ int next() { static int count = 10; return ++count; }
struct Shape { virtual __device__ int sides() const { return 0; } };
struct Square : Shape { __device__ int sides() const override { return twice(2); } };
#define SHARED(n) total += factor; managed++; out[1] = next(); out[2] = table[out[0] & 1](n);
#else
#define SHARED(n)
#endif

struct Pair { float a, b; };
__device__ Pair operator+(Pair x, Pair y) { return {x.a + y.a, x.b + y.b}; }
constexpr __device__ int rounds(int n) { return 2 + n % 3; }
__device__ __noinline__ float apart(float x) { return x / (x + 1.5f); }

// It weighs as much as several small kernels, and still compiles at once.
#define LOOP _Pragma("unroll") for (int i = 0; i < rounds(n); i++) x = x * 1.25f + in[i];
#define EIGHT_LOOPS LOOP LOOP LOOP LOOP LOOP LOOP LOOP LOOP
#define LOOPS EIGHT_LOOPS EIGHT_LOOPS EIGHT_LOOPS EIGHT_LOOPS
__device__ float narrow(const float *in, float x, int n) { LOOPS return x + 1001; }
__device__ float wide(const float *in, float x, int n) { LOOPS return x + 1002; }

#define KERNEL(n, extra) \
    extern "C" __global__ void k##n(const float *in, int *out) { \
        float x = wide(in, n, n); extra; out[3] = (Pair{x, 1} + Pair{1, x}).a; SHARED(n) }
#define TEN(t) KERNEL(t##0, x += 1003) KERNEL(t##1, x = apart(x)) KERNEL(t##2, x = __half2float(__float2half(x))) \
    KERNEL(t##3, __shared__ float s[32]; s[threadIdx.x] = x; __syncthreads(); x = s[0]) KERNEL(t##4, x = sqrtf(x)) \
    KERNEL(t##5, extern __shared__ float d[]; x += d[1]) KERNEL(t##6, x = __shfl_xor_sync(~0u, x, 1)) \
    KERNEL(t##7, atomicAdd(out, 0)) KERNEL(t##8, x /= in[9]) KERNEL(t##9, x = expf(x))
TEN(1)
TEN(2)
KERNEL(30, x = narrow(in, x, 1))
KERNEL(31, x += 1004)

template <class T> __global__ void scale(const float *in, T *out) { *out = wide(in, 0, 1) * 0 + sizeof(T); }
template __global__ void scale<short>(const float *, short *);
namespace { __global__ void hidden(const float *in, int *out) { out[0] = wide(in, 0, 2) * 0 + 7; } }
template <class T> void launch(const float *in, T *out) { scale<<<1, 1>>>(in, out); }

#ifdef SHARING
extern "C" __global__ void remember(const float *in) { printf("first %d\n", (int)narrow(in, 0, 1) * 0); remembered = thrice; }
extern "C" __global__ void compare(const float *in, int *out) {
    Square square;
    const Shape *volatile shape = &square;
    printf("second %d %d %d %d\n", (int)wide(in, 0, 1) * 0, remembered == thrice, shape->sides(), total);
}
#endif

extern "C" int run() {
    float *in;
    int *out;
    if (cudaMallocManaged(&in, 64) || cudaMallocManaged(&out, 64)) return 1;
    hidden<<<1, 1>>>(in, out);
    launch(in, out + 4);
#define LAUNCH(t) k##t##0<<<1, 1>>>(in, out); k##t##1<<<1, 1>>>(in, out); k##t##3<<<1, 1>>>(in, out); k##t##5<<<1, 1, 64>>>(in, out);
    LAUNCH(1) LAUNCH(2)
    k31<<<1, 1>>>(in, out);
#ifdef SHARING
    remember<<<1, 1>>>(in);
    compare<<<1, 1>>>(in, out);
#endif
    if (cudaDeviceSynchronize()) return 1;
    printf("out %d %d %d %d %d\n", out[0], out[1], out[2], out[3], out[4]);
    return 0;
}
