// Two crates compile this, each with its own VALUE, and its own names for the three functions.
#include "base.h"

template <class T> struct Plan {
    __attribute__((noinline)) static int tile() { static int calls; return VALUE + calls++; }
};

template <class T> __global__ void fill(T *out) { *out = VALUE; }

extern "C" int TILE() {
    ++visits();
    return Plan<int>::tile();
}

extern "C" void *KERNEL() { return (void *)fill<int>; }

extern "C" int LAUNCH() {
    int *out, value = -1;
    if (cudaMalloc(&out, sizeof value) != cudaSuccess) return value;
    fill<<<1, 1>>>(out);
    cudaMemcpy(&value, out, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}
