#include <cassert>

__global__ void square_kernel(float *values, unsigned n) {
    assert(values != nullptr);
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= values[i];
}

// Takes a host array, and returns a cudaError_t.
extern "C" int square(float *values, unsigned n) {
    if (n == 0) return cudaSuccess;
    float *device = nullptr;
    if (cudaError_t error = cudaMalloc(&device, n * sizeof(float))) return error;
    cudaMemcpy(device, values, n * sizeof(float), cudaMemcpyHostToDevice);
    square_kernel<<<(n + 255) / 256, 256>>>(device, n);
    cudaMemcpy(values, device, n * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(device);
    return cudaGetLastError();
}
