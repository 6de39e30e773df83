#include <cublas_v2.h>
#include <cuda.h>

#include <cstdint>

__global__ void widen(const int8_t *bytes, float *values, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = bytes[i];
}

// Asks the driver for the first GPU. It writes the name, and returns whether this build can run there.
extern "C" bool find_gpu(char *name, int capacity) {
    CUdevice device;
    int major = 0;
    return cuInit(0) == CUDA_SUCCESS && cuDeviceGet(&device, 0) == CUDA_SUCCESS &&
           cuDeviceGetName(name, capacity, device) == CUDA_SUCCESS &&
           cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) == CUDA_SUCCESS &&
           major >= 8;
}

// c = a * b, for host matrices of n rows and n columns that are stored row by row. Returns whether it worked.
extern "C" bool multiply(const int8_t *a, const int8_t *b, float *c, unsigned n) {
    unsigned size = n * n;
    int8_t *bytes = nullptr;
    float *values = nullptr;
    cublasHandle_t cublas = nullptr;
    bool ok = cudaMalloc(&bytes, 2 * size) == cudaSuccess &&
              cudaMalloc(&values, 3 * size * sizeof(float)) == cudaSuccess &&
              cudaMemcpy(bytes, a, size, cudaMemcpyHostToDevice) == cudaSuccess &&
              cudaMemcpy(bytes + size, b, size, cudaMemcpyHostToDevice) == cudaSuccess &&
              cublasCreate(&cublas) == CUBLAS_STATUS_SUCCESS;
    if (ok) {
        widen<<<(2 * size + 255) / 256, 256>>>(bytes, values, 2 * size);
        float one = 1, zero = 0, *product = values + 2 * size;
        // cuBLAS stores column by column, so the factors swap places.
        ok = cudaGetLastError() == cudaSuccess &&
             cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, values + size, n, values, n, &zero,
                         product, n) == CUBLAS_STATUS_SUCCESS &&
             cudaMemcpy(c, product, size * sizeof(float), cudaMemcpyDeviceToHost) == cudaSuccess;
        cublasDestroy(cublas);
    }
    cudaFree(bytes);
    cudaFree(values);
    return ok;
}
