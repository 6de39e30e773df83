#include <stdint.h>

// Names that could change their meaning.
constexpr int kBlock = 256;
namespace detail { constexpr int kBlock = 32; }
namespace left { constexpr int kWarp = 1; }
namespace right { constexpr int kWarp = 2; }
template <int Rows, int Columns> __global__ void tile(int *) {}
template __global__ void tile<1, 64>(int *);
template __global__ void tile<16, 4>(int *);
template <class T> __global__ void scale(T *) {}
template __global__ void scale<float>(float *);
extern "C" __global__ void scale_float(float *) {}
namespace cfg { constexpr int kSame = 3; }
using cfg::kSame;
constexpr int kOwn = 4;
namespace detail { constexpr int kOwn = 5; }
#define WIDTH 8
extern "C" __global__ void narrow(int *p) { *p = WIDTH; }
#undef WIDTH
#define WIDTH 16
extern "C" __global__ void wide(int *p) { *p = WIDTH; }

#define NOT_ONE 1, 2
#define NOT_FIXED (__LINE__ + 1)
#define NOT_WHOLE "hello" + 2

// Typedefs whose names mislead.
typedef struct { uint64_t hi, lo; } int128_t;
typedef int8_t int4_t;
typedef float uint24_t;
extern "C" __global__ void misnamed(int128_t big, int4_t small, uint24_t real, wchar_t letter) {}

// The front end and the code generator disagree on this layout.
typedef long long ll4 __attribute__((aligned(4)));
struct Lowered { int a; ll4 b; int c; };
extern "C" __global__ void lowered(Lowered value, long long *out) { *out = value.b; }

struct ByTarget {
#if __CUDA_ARCH__ >= 900
    int late;
#endif
    int a;
};
extern "C" __global__ void pointed(ByTarget *p, int n) {}

typedef struct { float x, y, z; } V __attribute__((aligned(16)));
struct HoldsV { char tag; V v; };
enum f { f_one = 1 };
union Either { int i; float x; };
extern "C" __global__ void awkward(V *v, HoldsV *holder, f choice, Either either) {}

struct B { float *p = nullptr; int n = 0; };
struct D : B { int m; };
extern "C" __global__ void derived(D d) {}

struct Named { int value; short size; };
class Fp : public Named { public: __device__ int value() const; short size; };
struct Tail { Tail() {} long a; char get; };
struct InTail : Tail { char z; void get(); };
extern "C" __global__ void hiding(Fp f, InTail *t, const char *text, long n) {}

constexpr char S[] = "text";
enum { E_A = 3, E_B = 1 << 4 };
template <class T> constexpr int bytes = sizeof(T);
template <class T> __device__ T slot;
template <int N> __constant__ int table[N];
extern "C" __global__ void fill() { slot<float> = table<3>[1]; }
