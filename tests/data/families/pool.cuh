namespace ns {
enum class Mode : char { Max = -1, Mean };
template <class T, int N = 4, int TWICE = 2 * N, Mode MODE = Mode::Max, class = void>
__global__ void pool(const T *x, T *y, float scale) { *y = *x; }
}
