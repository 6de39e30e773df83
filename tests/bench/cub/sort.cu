#include <cub/device/device_radix_sort.cuh>

extern "C" int sort_pairs(void *temp, size_t *bytes, const float *keys, float *sorted, const int *values, int *moved, int n) {
    return cub::DeviceRadixSort::SortPairs(temp, *bytes, keys, sorted, values, moved, n);
}
