// Compiled twice: as LOOPS = lazy_loops in a group with `lazy-libs`, and as linked_loops with `libs`.
#include <cublas_v2.h>

// The handle is null where there is no GPU. `memory` has room for three matrices of 16 by 16.
extern "C" __attribute__((aligned(4096))) int LOOPS(int function, long calls, cublasHandle_t handle, float *memory) {
    int status = 0, value;
    cudaStream_t stream;
    float one = 1, zero = 0;
    if (function == 0) {
        while (calls--) status |= cublasGetProperty(MAJOR_VERSION, &value);
    } else if (function == 1) {
        while (calls--) status |= cublasGetStream(handle, &stream);
    } else {
        while (calls--) {
            status |= cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 16, 16, 16, &one, memory, 16, memory + 256, 16,
                                  &zero, memory + 512, 16);
        }
        status |= cudaDeviceSynchronize();
    }
    return status;
}
