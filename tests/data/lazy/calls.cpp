#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern "C" {
#include "sums.h"
}

static int early = getenv("CALL_EARLY") ? release() : -1;

#ifdef __x86_64__
__attribute__((target("avx"))) static float call_eight() {
    Eight a = {}, b = {};
    a[7] = 1, b[7] = 2;
    return eight(a, b);
}

__attribute__((target("avx512f"))) static float call_sixteen() {
    Sixteen a = {}, b = {};
    a[15] = 1, b[15] = 2;
    return sixteen(a, b);
}
#endif

static pthread_barrier_t barrier;

static void *race(void *) {
    pthread_barrier_wait(&barrier);
    return (void *)large(1).parts[4];
}

static long threads() {
    pthread_t all[16];
    pthread_barrier_init(&barrier, nullptr, 16);
    for (pthread_t &one : all) pthread_create(&one, nullptr, race, nullptr);
    long sum = 0;
    for (pthread_t one : all) {
        void *result;
        pthread_join(one, &result);
        sum += (long)result;
    }
    return sum;
}

// The result of the call with this name. A processor with narrower vectors takes those.
extern "C" double call(const char *name) {
    auto is = [&](const char *other) { return strcmp(name, other) == 0; };
    if (is("many")) return many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18);
    if (is("variadic")) return variadic(3, 0.5, 1.5, 2.5);
    if (is("large")) return large(10).parts[4];
    if (is("threads")) return threads();
    if (is("release")) return release();
    if (is("early")) return early;
    if (is("errno")) return errno = 0, release(), errno;
#ifdef __x86_64__
    if (is("sixteen") && __builtin_cpu_supports("avx512f")) return call_sixteen();
    if (is("eight") && __builtin_cpu_supports("avx")) return call_eight();
#endif
#ifdef USES_DATA
    if (is("table")) return table[0];
#endif
    return four(Four{0, 0, 0, 1}, Four{0, 0, 0, 2});
}
