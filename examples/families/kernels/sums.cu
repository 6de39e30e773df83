#include <cooperative_groups.h>

// Each block adds up its own elements, or their squares. Cargo.toml lists the instances.
template <class T, int BLOCK, bool SQUARE>
__global__ void __launch_bounds__(BLOCK) block_sums(const T *x, const int *mask, T *sums) {
    extern __shared__ __align__(8) unsigned char bytes[];
    T *partial = reinterpret_cast<T *>(bytes);
    unsigned i = blockIdx.x * BLOCK + threadIdx.x;
    T value = mask == nullptr || mask[i] ? x[i] : T(0);
    partial[threadIdx.x] = SQUARE ? value * value : value;
    for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

// One block reverses `n` elements, all of which it holds in shared memory.
template <class T> __device__ void reverse(T *x, unsigned n) {
    extern __shared__ __align__(8) unsigned char bytes[];
    T *copy = reinterpret_cast<T *>(bytes);
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) copy[i] = x[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) x[i] = copy[n - 1 - i];
}

// By their suffixes, these two are the family `reverse`.
extern "C" __global__ void reverse_f32(float *x, unsigned n) { reverse(x, n); }
extern "C" __global__ void reverse_i32(int *x, unsigned n) { reverse(x, n); }

// Each block takes the next one's element, once all have read theirs.
extern "C" __global__ void rotate(int *x) {
    int next = x[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    x[blockIdx.x] = next;
}
