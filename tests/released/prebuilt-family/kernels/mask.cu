template <int MASK> __global__ void mask(int *p) {
#if __CUDA_ARCH__ >= 890 || defined(__aarch64__)
    *p += KEY;
#endif
    *p &= MASK;
}
