#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/reduce.h>

extern "C" float total(const float *values, int n) { return thrust::reduce(thrust::device, values, values + n); }

extern "C" long largest(const float *values, int n) { return thrust::max_element(thrust::device, values, values + n) - values; }
