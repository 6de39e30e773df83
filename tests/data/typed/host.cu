// Each of these headers has a `__host__ __device__` function that throws on the host.
#include <cuda/std/array>
#include <thrust/system/cuda/detail/util.h>
#include <ostream>

__managed__ int total;
__constant__ int factor;

template <class F> __global__ void __launch_bounds__(32) apply(const __grid_constant__ F f) { f(); }

template <class T> struct Box;
template <class T> std::ostream &operator<<(std::ostream &out, Box<T>);
template <class T> struct Box {
    friend std::ostream &operator<<<>(std::ostream &, Box);
};

struct Job {
    unsigned n;
    __host__ __device__ unsigned checked() const {
#ifndef __CUDA_ARCH__
        if (n == 0) throw n;
#endif
        return n;
    }
    __device__ void add() const {
        __shared__ int partial[32];
        partial[threadIdx.x] = checked() * factor;
        __syncthreads();
        atomicAdd(&total, partial[0]);
    }
    void launch() const {
        apply<<<1, dim3(32)>>>([job = *this] __device__() { job.add(); });
    }
};

extern "C" unsigned first(const Job *job) { return job->checked(); }
