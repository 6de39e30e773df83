#include "pair.h"
struct Own { double x; };
extern "C" double other(Own own, const Pair *p) { return own.x * p->a; }

// Each has the types of its C declaration.
extern "C" int twice(int x);
int twice(int x) { return 2 * x; }
double twice(double x) { return x; }
namespace inner { float twice(float x) { return x; } }
namespace api { typedef short Id; extern "C" Id next(Id id); }
api::Id api::next(Id id) { return id + 1; }
extern "C" int (*pick(int))(int) { return twice; }
extern "C" cudaError_t copy(cudaMemcpyKind kind) { return cudaError_t(kind); }
struct Bits { int low : 3; };
extern "C" int bits(Bits b) { return b.low; }
__managed__ float managed[4];
