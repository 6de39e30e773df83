#include <common.h>
static_assert(FROM_PACKAGE == 1 && FROM_HEADER == 6);
extern "C" __global__ void saxpy(float a, const float *x, float *y) { *y += a * *x; }
