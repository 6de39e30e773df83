// Defaults before a given value, whose meaning a copy of their text would change.
#include <stdint.h>
#include <type_traits>

#define TILE 1 << 4
#define HALF 64 >> 1
template <int A, int PADDED = A + 1, int C = 0> __global__ void padded() {}
template <short V, int BYTES = sizeof(V), int C = 0> __global__ void sized() {}
template <unsigned W, unsigned long long MASK = ~W, int C = 0> __global__ void masked() {}
template <class T, class U = const T, int C = 0> __global__ void qualified() {
    static_assert(std::is_same<U, int *const>::value, "the pointer is const, and not the int");
}
template <int A, bool SMALL = A < 4, int B = A << 1, int C> __global__ void compared() {}

template <int N, int = N * 2, int = 0> __global__ void renamed();
constexpr int N = 100;
template <int A, int B, int C> __global__ void renamed() {}

constexpr int PAD = 1, STEP = 2;
namespace ns {
template <int A, int B = A + PAD + STEP, int C = 0, int LAST = PAD> __global__ void hidden() {}
constexpr int PAD = 50;
}
#define STEP 70

typedef uint8_t Small;
template <int BLOCK, Small S> __global__ void blocked() {}
#define BLOCK 256
