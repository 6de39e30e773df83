#include "pair.h"
#include <cstring>
struct Own { int x; };
extern "C" Pair swap(Pair p, cudaStream_t) { return {p.b, p.a}; }
void move(Own *own, const Pair &) { own->x += 4; }
#ifndef __CUDA_ARCH__
extern "C" size_t host_only(const char *text) { return strlen(text); }
#endif
extern "C" { static int local() { return 0; } int dots(int, ...) { return local(); } }
