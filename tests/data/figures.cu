// Kernels that are each limited by something else.
template <int N> __device__ float hold(const float *p) {
    float a[N], sum = 0;
    for (int i = 0; i < N; i++) a[i] = p[i * 7];
    __syncthreads();
    for (int i = 0; i < N; i++) sum = sum * a[i] + a[N - 1 - i];
    return sum;
}
template <int N> __global__ void registers(float *p) { *p = hold<N>(p); }
template __global__ void registers<40>(float *);
template __global__ void registers<70>(float *);
template __global__ void registers<150>(float *);

template <int N, int THREADS> __global__ void __launch_bounds__(THREADS) shared(float *p) {
    __shared__ float s[N];
    s[threadIdx.x] = *p;
    __syncthreads();
    *p = s[(int)*p];
}
template __global__ void shared<33, 32>(float *);
template __global__ void shared<2900, 100>(float *);
template __global__ void shared<12000, 256>(float *);
template __global__ void shared<64, 768>(float *);

extern "C" __global__ void __launch_bounds__(1024) spills(float *p) { *p = hold<100>(p); }
extern "C" __global__ void __launch_bounds__(32) synced() { asm volatile("bar.sync 9;"); }
extern "C" __global__ void stack(float *p, double x) { *p = sin(x); }
extern "C" __global__ void dynamic(float *p) { extern __shared__ float d[]; *p = d[1]; }
extern "C" __global__ void empty() {}
