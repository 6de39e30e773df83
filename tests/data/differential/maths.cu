// Equal text for many targets, with code that an optimiser might tune for each.
struct __align__(32) Wide { float v[8]; };

extern "C" __global__ void __launch_bounds__(512, 2) maths(float *f, double *d, int *n, long long *l) {
    int i = threadIdx.x;
    f[i] = sinf(f[i]) + tanhf(f[1]) + powf(f[2], f[3]) + fmaxf(fmaxf(f[4], f[5]), f[6]) + rsqrtf(f[7]);
    d[i] = normcdf(d[i]) + sqrt(d[1]) / d[2];
    n[i] = __shfl_xor_sync(~0u, n[i], 1) + __dp4a(n[1], n[2], n[3]) + max(max(n[4], n[5]), n[6]);
    l[i] /= l[1];
    atomicAdd(d, 1.0);
}

extern "C" __global__ void strided(size_t count, size_t dims, const size_t *shape, const Wide *__restrict__ in, Wide *out) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x) {
        unsigned rest = i, at = 0;
        for (unsigned d = 0; d < dims; d++) {
            at += rest % shape[dims - 1 - d] * shape[2 * dims - 1 - d];
            rest /= shape[dims - 1 - d];
        }
        out[i] = in[at];
    }
}
