// Each kind of symbol, and each way in which parts use one another's. Every HEAVY makes a part.
#include <cassert>
#include <cstdio>
#define HEAVY _Pragma("unroll 1000000") for (int i = 0; i < 1000000; ++i) {}

extern __device__ int theirs;
extern __constant__ int their_steps[4];
__device__ int far(int);
__global__ void their_kernel(int *);

__device__ int ours = 3, zeros[8], *pointer = &ours;
__constant__ int steps[4] = {1, 2, 3, 4}, *constant_pointer = &ours;
static __device__ int hidden;
static __constant__ int hidden_steps[2] = {5, 6};
__managed__ int managed;
__shared__ int tile[32];
extern __shared__ int dynamic[];
template <class T> __device__ T instance = 1;

__device__ int only_for_others(int x) { HEAVY return x * 7 + hidden; }
__device__ int inlined(int x) { __shared__ int own[4]; own[x] = x; return own[1] + tile[x]; }
__device__ __noinline__ int visible(int x) { return x * 9 + hidden_steps[x]; }
static __device__ __noinline__ int local(int x) { return x * 11; }
inline __device__ __noinline__ int weak(int x) { static int n; return x * n++; }

template <class T> __global__ void child(T *p) {
    __shared__ T s[8];
    s[threadIdx.x] = instance<T>;
    __syncthreads();
    *p = s[1];
}

__global__ void __launch_bounds__(256) first(int *p) {
    HEAVY
    *p = inlined(*p) + visible(p[1]) + local(p[2]) + weak(p[3]) + far(theirs) + their_steps[*p];
    p[1] = steps[*p] + zeros[*p] + managed + *pointer + *constant_pointer;
}

__global__ void second(int *p) {
    HEAVY
    __shared__ int s[4];
    s[*p] = visible(*p) + weak(p[1]) + hidden_steps[*p];
    __syncthreads();
    tile[*p] = s[p[1]] + dynamic[*p];
    printf("%d", *p);
    assert(*p);
    int (*volatile function)(int) = only_for_others;
    *p = function(*p) + pow((double)p[2], 2.5) + p[3] / (double)p[4];
    their_kernel<<<1, 1>>>(p);
    child<<<1, 1>>>(p);
}
