__global__ void sum_kernel(const int *values, unsigned n, int *total) {
    __shared__ int partial[BLOCK];
    unsigned i = blockIdx.x * BLOCK + threadIdx.x;
    partial[threadIdx.x] = i < n ? values[i] : 0;
    for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

extern "C" int gpu_count() {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// Takes host pointers, and returns a cudaError_t.
extern "C" int sum(const int *values, unsigned n, int *total) {
    int *device = nullptr;
    if (cudaError_t error = cudaMalloc(&device, (n + 1) * sizeof(int))) return error;
    cudaMemcpy(device, values, n * sizeof(int), cudaMemcpyHostToDevice);
    cudaMemset(device + n, 0, sizeof(int));
    sum_kernel<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(device, n, device + n);
    cudaMemcpy(total, device + n, sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(device);
    return cudaGetLastError();
}
