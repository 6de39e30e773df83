static_assert(FROM_GROUP == 2 && FROM_FILE == 3 && FROM_FLAG == 4 && BEFORE_HOPPER);
__global__ void conv(int *p) { *p = 1; }
