extern __device__ int cell(int row, int column);

__global__ void fill_row(int *cells, int row) { cells[threadIdx.x] = cell(row, threadIdx.x); }

// Each thread launches a grid as long as its own row.
__global__ void fill_rows(int *cells) {
    int row = threadIdx.x;
    fill_row<<<1, row + 1>>>(cells + row * (row + 1) / 2, row);
}

extern "C" int gpu_count() {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// Fills a host array with the rows of a triangle, and returns a cudaError_t.
extern "C" int triangle(int *cells, int rows) {
    size_t bytes = rows * (rows + 1) / 2 * sizeof(int);
    int *device = nullptr;
    if (cudaError_t error = cudaMalloc(&device, bytes)) return error;
    fill_rows<<<1, rows>>>(device);
    cudaMemcpy(cells, device, bytes, cudaMemcpyDeviceToHost);
    cudaFree(device);
    return cudaGetLastError();
}
