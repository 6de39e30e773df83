// Headers whose inline code depends on the target.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

extern "C" __global__ void formats(__half *h, __nv_bfloat16 *b, __nv_fp8_e4m3 *e, const float *f) {
    int i = threadIdx.x;
    h[i] = hexp(h[i]) * __float2half(f[i]);
    b[i] = __hfma(b[i], b[i + 1], __float2bfloat16(f[i]));
    e[i] = __nv_fp8_e4m3(float(e[i + 1]) + f[i]);
    atomicAdd(h, h[i]);
}
