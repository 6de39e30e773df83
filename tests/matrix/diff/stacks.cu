// The kernels whose names start with `open` have no bound on their stack. FLAT gives them one.
#include <cstdio>
#define CALLED __device__ __noinline__ int
#define KERNEL extern "C" __global__ void

CALLED framed(int n) { volatile int a[50]; a[n] = 1; return a[n / 2]; }
CALLED nested(int n) { volatile int a[20]; a[n] = framed(n); printf("%d", n); return a[n / 2]; }
KERNEL bound_nested(int *p) { volatile int a[6]; a[*p] = 1; *p = nested(a[p[1]]) + framed(p[2]); }
KERNEL bound_sine(double *p) { *p = sin(*p) / p[1]; }
KERNEL bound_aligned(int *p) { alignas(64) volatile int a[32]; a[*p] = 1; *p = a[p[1]]; }

#ifdef FLAT
CALLED fib(int n) { return n; }
CALLED even(int n) { return n + 1; }
#define alloca(size) p
#else
CALLED fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
CALLED odd(int n);
CALLED even(int n) { return n < 2 ? n : odd(n - 1) * odd(n - 2); }
CALLED odd(int n) { return n < 3 ? n : even(n - 1) + even(n - 3); }
#endif
KERNEL open_direct(int *p) { *p = fib(*p); }
KERNEL open_framed(int *p) { *p = fib(*p) + framed(p[1]); }
KERNEL open_mutual(int *p) { *p = even(*p); }
KERNEL open_alloca(int *p, int n) { int *a = (int *)alloca(n); a[p[1]] = 3; *p = a[p[2]]; }
