__global__ void saxpy_kernel(float a, const float *x, float *y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" int gpu_count() {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// Takes host arrays, and returns a cudaError_t.
extern "C" int saxpy(float a, const float *x, float *y, unsigned n) {
    size_t bytes = n * sizeof(float);
    float *device = nullptr;
    cudaError_t error = cudaMalloc(&device, 2 * bytes);
    if (error) return error;
    cudaMemcpy(device, x, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(device + n, y, bytes, cudaMemcpyHostToDevice);
    saxpy_kernel<<<(n + 255) / 256, 256>>>(a, device, device + n, n);
    cudaMemcpy(y, device + n, bytes, cudaMemcpyDeviceToHost);
    cudaFree(device);
    return cudaGetLastError();
}
