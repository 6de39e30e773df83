#include "params.h"

extern "C" __global__ void saxpy(Params p, float *y) { y[p.n] *= p.a; }
