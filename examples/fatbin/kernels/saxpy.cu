#define TILE 256

struct Params {
    float a;
    unsigned n;
};

extern "C" __global__ void saxpy(Params p, const float *x, float *y) {
    unsigned i = blockIdx.x * TILE + threadIdx.x;
    if (i < p.n) y[i] = p.a * x[i] + y[i];
}
