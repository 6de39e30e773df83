struct Half { unsigned short bits; };
template <int N, class T> __global__ void fill(T *x) { x[N] = T{}; }
struct Message { int code; };
extern "C" Message message(cudaStream_t) { return {7}; }
