template <class T, int BLOCK, bool FLAG> __global__ void touch(const T *x, T *y, int n) {
    if (n > BLOCK) *y = FLAG ? *x : -*x;
}
