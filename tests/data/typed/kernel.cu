// Named so that its type is `Kernel`, as one of the bindings' own is.
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define TILE (16 * 16)
#define TILE_NAME "a\"b\n\xc3\xa9"
#define TILE_TYPE float
#define TILE_LOOP do { } while (0)
constexpr float THIRD = -1.0f / 3;
namespace ns {
constexpr int64_t LOW = INT64_MIN, HIGH = INT64_MAX;
struct In { char c; double d[2][3]; };
enum class E : unsigned char { A, B = 200 };
enum Plain { X = -1, Y };
__constant__ float table[16];
}
#pragma pack(push, 1)
struct Packed { char c; int i; };
struct PackedVector { char c; float4 v; };
#pragma pack(pop)
struct alignas(32) Wide { char x; alignas(8) char y; };
struct Deep { short s; };
struct Node { Node *next; const Deep *deep; int (*call)(int); };
template <class T, int N> struct Arr { T v[N]; };
union U { int i; float f; };
struct Base { int b; };
typedef struct { int type, self; } Anon;
class Private { struct Hidden { int h; } hidden; ns::E e; public: int x; };
struct Virtual { virtual void f(); int a; };
struct Bits { unsigned low : 3, high : 9; char after; };
struct Params : Base {
    ns::In in; ns::E e; Packed p; Wide w; U u; Arr<half, 3> h; float4 v; __int128 big; long double ld;
    union { int whole; struct { char c1, c2; }; };
};
struct Undefined;
__device__ Deep counter;

extern "C" __global__ void __launch_bounds__(TILE / 2, 2)
all(Params p, const float *__restrict__ x, float *y, const Node *node, __nv_bfloat16 b, size_t n, bool K, Anon fn) {}
extern "C" __global__ void load(Private p, Virtual *v, Undefined *u, Bits bits, PackedVector pv, ns::Plain config, void *, float **rows) {}
template <class T, int N> __global__ void scale(T *out) { *out = N; }
template __global__ void scale<float, -3>(float *);
namespace ns {
__global__ void over(int a) {}
__global__ void over(const float *a, E e) {}
}
namespace { __global__ void hidden(Deep d) { counter = d; } }
void launch() { hidden<<<1, 1>>>({}); }
#if __CUDA_ARCH__ >= 900
extern "C" __global__ void late(uint8_t a) {}
#endif
