// Multiplies a matrix of each quantised type on the GPU, and prints a hash of each product.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-cuda.h"
#include "ggml.h"

static const int ROWS = 64;
static const int DEPTH = 512;

static std::vector<float> random_values(int count) {
    std::mt19937 engine(count);
    std::normal_distribution<float> normal;
    std::vector<float> values(count);
    for (float &value : values) {
        value = normal(engine);
    }
    return values;
}

static std::vector<char> quantised_matrix(ggml_type type) {
    std::vector<char> bytes(ggml_row_size(type, DEPTH) * ROWS);
    std::vector<float> importance(DEPTH, 1.0f);
    ggml_quantize_chunk(type, random_values(ROWS * DEPTH).data(), bytes.data(), 0, ROWS, DEPTH, importance.data());
    return bytes;
}

// Empty if the back end has no such product. A null `matrix` only asks that.
static std::vector<float> multiply(ggml_backend_t gpu, ggml_type type, const char *matrix, int columns) {
    ggml_context *context = ggml_init({1 << 22, nullptr, true});
    ggml_tensor *left = ggml_new_tensor_2d(context, type, DEPTH, ROWS);
    ggml_tensor *right = ggml_new_tensor_2d(context, GGML_TYPE_F32, DEPTH, columns);
    ggml_tensor *product = ggml_mul_mat(context, left, right);
    std::vector<float> values(ggml_backend_supports_op(gpu, product) ? ROWS * columns : 0);
    if (matrix) {
        ggml_backend_buffer_t memory = ggml_backend_alloc_ctx_tensors(context, gpu);
        ggml_backend_tensor_set(left, matrix, 0, ggml_nbytes(left));
        ggml_backend_tensor_set(right, random_values(DEPTH * columns).data(), 0, ggml_nbytes(right));
        ggml_cgraph *graph = ggml_new_graph(context);
        ggml_build_forward_expand(graph, product);
        if (ggml_backend_graph_compute(gpu, graph) != GGML_STATUS_SUCCESS) {
            std::abort();
        }
        ggml_backend_tensor_get(product, values.data(), 0, ggml_nbytes(product));
        ggml_backend_buffer_free(memory);
    }
    ggml_free(context);
    return values;
}

int main() {
    ggml_backend_t gpu = ggml_backend_cuda_init(0);
    if (!gpu) {
        std::fprintf(stderr, "error: no GPU\n");
        return 1;
    }
    for (int number = 0; number < GGML_TYPE_COUNT; number++) {
        ggml_type type = ggml_type(number);
        // Types that only hold intermediate results, such as Q8_K, have no conversions.
        bool is_for_weights = ggml_is_quantized(type) && ggml_get_type_traits(type)->to_float;
        if (!is_for_weights || multiply(gpu, type, nullptr, 1).empty()) {
            continue;
        }
        std::vector<char> matrix = quantised_matrix(type);
        // Up to 8 columns, each count has its own instance in mmvq.cu. More go to mmq.cuh's.
        for (int columns : {1, 2, 3, 4, 5, 6, 7, 8, 16, 24, 40, 64, 128}) {
            std::vector<float> values = multiply(gpu, type, matrix.data(), columns);
            // Two empty results would agree too.
            if (!std::isnormal(values.front()) || !std::isnormal(values.back())) {
                std::fprintf(stderr, "error: %s gave no product of %d columns\n", ggml_type_name(type), columns);
                return 1;
            }
            std::string_view bytes(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float));
            std::printf("%s %d %zx\n", ggml_type_name(type), columns, std::hash<std::string_view>()(bytes));
        }
    }
}
