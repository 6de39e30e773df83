// Called from triangle.cu, which takes separate compilation.
__device__ int cell(int row, int column) { return 100 * row + column + 1; }
