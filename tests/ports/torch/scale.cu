#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

__global__ void scale_kernel(float *values, float factor, int64_t count) {
    int64_t index = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (index < count) values[index] *= factor;
}

at::Tensor scale(const at::Tensor &input, double factor) {
    TORCH_CHECK(input.is_cuda() && input.numel() > 0, "the tensor must be on a GPU, and not empty");
    at::Tensor output = input.contiguous().clone();
    int64_t count = output.numel();
    scale_kernel<<<(count + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
        output.data_ptr<float>(), factor, count);
    return output;
}

TORCH_LIBRARY(gpu_build_example, library) { library.def("scale", scale); }
