__global__ void scale(float *p) { *p *= 3; }

extern "C" int scaled(int n) { return 3 * n; }
