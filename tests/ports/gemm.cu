#include <cutlass/gemm/device/gemm.h>

#include <vector>

using Row = cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<cutlass::half_t, Row, cutlass::half_t, cutlass::layout::ColumnMajor, float, Row,
                                         float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80>;

template <class T> T *upload(const std::vector<T> &values) {
    T *device = nullptr;
    cudaMalloc(&device, values.size() * sizeof(T));
    cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    return device;
}

// The number of cells in which the GPU's product differs from the CPU's, or -1 if nothing ran.
extern "C" int wrong_cells() {
    constexpr int N = 256;
    std::vector<cutlass::half_t> a(N * N), b(N * N);
    std::vector<float> c(N * N);
    for (int i = 0; i < N * N; i++) a[i] = float(i % 13 - 6), b[i] = float(i % 7 - 3);
    float *device = upload(c);
    Gemm::Arguments arguments({N, N, N}, {upload(a), N}, {upload(b), N}, {device, N}, {device, N}, {1.f, 0.f});
    if (!device || Gemm()(arguments) != cutlass::Status::kSuccess) return -1;
    cudaMemcpy(c.data(), device, c.size() * sizeof(float), cudaMemcpyDeviceToHost);
    int wrong = 0;
    for (int i = 0; i < N * N; i++) {
        float sum = 0;
        for (int k = 0; k < N; k++) sum += float(a[i / N * N + k]) * float(b[i % N * N + k]);
        wrong += sum != c[i];
    }
    return wrong;
}
