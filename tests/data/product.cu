#include <cstdio>
#include <cublas_v2.h>

// Prints the product of two 2x2 matrices, by columns.
extern "C" void show() {
    float *m = nullptr, one = 1, zero = 0;
    cublasHandle_t handle;
    if (cudaMallocManaged(&m, 12 * sizeof(float)) || cublasCreate(&handle)) return;
    for (int i = 0; i < 8; i++) m[i] = i + 1;
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, m, 2, m + 4, 2, &zero, m + 8, 2);
    cudaDeviceSynchronize();
    printf("%g %g %g %g\n", m[8], m[9], m[10], m[11]);
}
