#include <atomic>

#ifdef __CUDACC__
#define ALIGNED alignas(16)
#else
#define ALIGNED
#endif
struct ALIGNED Vec { float x, y, z; };
struct Body { char tag; Vec at; };
extern "C" float height(const Body *body) { return body->at.y; }

enum Mode { Off, On };
struct Switch { Mode mode; char level; };
extern "C" int level(const Switch *s) { return s->level; }

#ifdef __x86_64__
extern "C" __attribute__((ms_abi)) int windows(int a, int b) { return a - b; }
#endif

struct Pinned { int n; Pinned(int n) : n(n) {} Pinned(const Pinned &) = delete; };
extern "C" Pinned pinned() { return {1}; }
struct Counter { std::atomic<int> n; };
extern "C" Counter counter() { return {{2}}; }
extern "C" int peek(const Pinned *p) { return p ? p->n : -1; }

struct Pair { int a; double b; };
extern "C" Pair pair(int a) { return {a, 0.5}; }

// With -funsigned-char, which the front end does not get.
extern "C" int widen(char c) { return c; }
