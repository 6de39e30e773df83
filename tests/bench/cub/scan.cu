#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

extern "C" int prefix_sums(void *temp, size_t *bytes, const double *in, double *out, int n) {
    return cub::DeviceScan::InclusiveSum(temp, *bytes, in, out, n);
}

extern "C" int unique_values(void *temp, size_t *bytes, const int *in, int *out, int *count, int n) {
    return cub::DeviceSelect::Unique(temp, *bytes, in, out, count, n);
}
