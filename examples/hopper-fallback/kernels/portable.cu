// C = A B', for A of 64 x 16 and B of 8 x 16. One block of 128 threads.
extern "C" __global__ void multiply(const float *a, const float *b, float *c) {
    for (int i = threadIdx.x; i < 64 * 8; i += 128) {
        float sum = 0;
        for (int k = 0; k < 16; k++) sum += a[i / 8 * 16 + k] * b[i % 8 * 16 + k];
        c[i] = sum;
    }
}
