// A shared library in three releases. Each adds a version of `release`; 0 has no versions.
#include <errno.h>
#include <stdarg.h>

#include "sums.h"

int table[4];

// It runs during the first call, and spoils what that must keep.
__attribute__((constructor)) static void start(void) {
    errno = EDOM;
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
#else
    asm volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movi v\\n\\().16b, 0\n .endr\n mov x8, 0" ::: "x8");
#endif
}

double many(long a, long b, long c, long d, long e, long f, long g, long h, long i, double j, double k,
            double l, double m, double n, double o, double p, double q, double r) {
    double all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r}, sum = 0;
    for (int at = 0; at < 18; at++) sum += all[at] * (at + 1);
    return sum;
}

double variadic(int count, ...) {
    va_list rest;
    va_start(rest, count);
    double sum = 0;
    while (count--) sum += va_arg(rest, double);
    va_end(rest);
    return sum;
}

Large large(long first) { return (Large){{first, 0, 0, 0, first + 4}}; }
float four(Four a, Four b) { return a[3] + b[3]; }
#ifdef __x86_64__
float eight(Eight a, Eight b) { return a[7] + b[7]; }
float sixteen(Sixteen a, Sixteen b) { return a[15] + b[15]; }
#endif

#if RELEASE == 0
int release(void) { return 0; }
#elif RELEASE == 1
__attribute__((symver("release@@SUMS_1"))) int release_1(void) { return 1; }
#elif RELEASE == 2
__attribute__((symver("release@SUMS_1"))) int release_1(void) { return 1; }
__attribute__((symver("release@@SUMS_2"))) int release_2(void) { return 2; }
#else
__attribute__((symver("release@SUMS_2"))) int release_2(void) { return 2; }
__attribute__((symver("release@@SUMS_3"))) int release_3(void) { return 3; }
#endif
