//! C++ that uses functions and variables across two files, which takes `rdc`.

use super::features::{Expect, Feature, plain};

pub const ACROSS: &[Feature] = &[
    Feature {
        other: "__device__ float near@(float); __device__ float only@(float, int);
            __device__ float far@(float x) { return near@(x) + only@(x, 2); }",
        ..plain(
            "calls in both directions",
            "__device__ float far@(float);
            __device__ float near@(float x) { return x * 2 + 1; }
            static __device__ float inner@(float x) { return x - 3; }
            __device__ float only@(float x, int n) { ballast(); ballast(); return inner@(x) * n; }
            __device__ float only@(double x) { return x + 9; }",
            &["x = far@(x);", "x = near@(x);", "x += 1;"],
        )
    },
    Feature {
        other: "extern __device__ float ours@; extern __constant__ float steps@[2];
            __device__ float theirs@ = 4; __constant__ float rates@[2] = {5, 6};
            static __device__ float own@ = 7;
            __device__ float far@(float x) { return (ours@ += 1) + steps@[x > 2] + (own@ += 1); }",
        ..plain(
            "variables in both directions",
            "extern __device__ float theirs@; extern __constant__ float rates@[2];
            __device__ float ours@ = 1; __constant__ float steps@[2] = {2, 3};
            static __device__ float own@ = 8; __device__ float far@(float);",
            &["x = far@(x) + own@;", "x += (theirs@ += 2) * rates@[x > 3];", "own@ += x; x = ours@;"],
        )
    },
    Feature {
        other: "template <class T> __device__ T raise@(T);
            template <class T> struct Cell@ { T v; __device__ T get() const; __device__ T twice() const; };
            __device__ float far@(float x) {
                return raise@(x) + raise@((short)x) + raise@((int)x) + Cell@<float>{x}.twice();
            }",
        ..plain(
            "explicit instantiations and specialisations",
            "__device__ float step@(float x) { return x + 1; } __device__ int step@(int x) { return x + 2; }
            template <class T> __device__ T raise@(T x) { return step@(x) * 2; }
            template __device__ float raise@<float>(float); template __device__ short raise@<short>(short);
            template <> __device__ int raise@<int>(int x) { return x - 5; }
            template <class T> struct Cell@ { T v; __device__ T get() const; __device__ T twice() const; };
            template <class T> __device__ T Cell@<T>::get() const { return v + 1; }
            template <class T> __device__ T Cell@<T>::twice() const { return get() * 2; }
            template struct Cell@<float>;
            __device__ float far@(float);",
            &["x = far@(x);", "x = raise@(x);", "x = Cell@<int>{(int)x}.get();"],
        )
    },
    Feature {
        library: "inline __device__ __noinline__ int &count@() { static int n = 5; return n; }
            template <class T> __device__ T seen@ = 2;",
        other: "__device__ float next@(); __device__ float far@() { return ++count@() + (seen@<float> += 1) + next@(); }",
        ..plain(
            "state in inline functions and templates",
            "__device__ float far@(); __device__ float next@() { static float n = 1; return n *= 2; }",
            &["x += far@();", "x += count@() += 3;", "x += seen@<float> + next@();"],
        )
    },
    Feature {
        library: "struct Base@ { float v; __device__ Base@(float); __device__ virtual ~Base@();
            __device__ virtual float get() const; __device__ virtual float kind() const { return 1; } };",
        other: "struct Derived@ : Base@ { __device__ Derived@() : Base@(3) {}
                __device__ float kind() const override { return 2; } };
            __device__ float far@(const Base@ *b) { Derived@ d; const Base@ *volatile own = &d;
                return b->get() + b->kind() + own->get() * own->kind(); }",
        expect: Expect::SameResults,
        ..plain(
            "a class with virtual functions",
            "__device__ __noinline__ float start@(float x) { return x + 1; }
            __device__ Base@::Base@(float x) : v(start@(x)) { v *= 2; }
            __device__ Base@::~Base@() { v = 0; }
            __device__ float Base@::get() const { return v + 4; }
            __device__ float far@(const Base@ *);",
            &["Base@ b(x); x = far@(&b);", "x = start@(x);", "x += 1;"],
        )
    },
    Feature {
        other: "__device__ float wide@(float *), half@(float);
            __device__ float far@(float (*f)(float), float *p) { return (f == half@) + f(*p) + wide@(p); }",
        expect: Expect::SameResults,
        ..plain(
            "functions that are not inlined, for a pointer and for a bounded kernel",
            "__device__ __noinline__ float wide@(float *p) {
                float a[40], sum = 1; for (int i = 0; i < 40; i++) a[i] = p[i + threadIdx.x];
                __syncthreads();
                for (int i = 0; i < 40; i++) sum = sum / 16 * a[i] + a[39 - i];
                return sum > 0;
            }
            extern \"C\" __global__ void __launch_bounds__(1024, 2) tight@(float *p) {
                ballast(); ballast(); ballast(); ballast(); p[5] += wide@(p);
            }
            __device__ __noinline__ float half@(float x) { return x / 2; }
            __device__ float far@(float (*)(float), float *);",
            &["x += far@(half@, p) + half@(x);", "x += wide@(p);"],
        )
    },
    Feature {
        other: "extern __shared__ float tile@[8]; __device__ float keep@(float, bool);
            __device__ float far@() { return tile@[1] + keep@(0, false); }",
        expect: Expect::SameResults,
        ..plain(
            "shared memory across files",
            "__shared__ float tile@[8]; __device__ float far@();
            __device__ float keep@(float x, bool sets) { __shared__ float s[2]; if (sets) s[threadIdx.x] = x; return s[0]; }",
            &["tile@[1] = x; keep@(x + 1, true); x = far@();", "tile@[1] = 2; x += tile@[threadIdx.x + 1];"],
        )
    },
    Feature {
        other: "__host__ __device__ float both@(float); __device__ double quotient@(double, double);
            __device__ float far@(float x) { return both@(x) + quotient@(x, 3) / (x + 2.0); }",
        expect: Expect::SameResults,
        ..plain(
            "deduced types, host functions and divisions",
            "__host__ __device__ float both@(float x) { return x + 6; }
            __device__ __noinline__ float apart@(float x) { return x * 3; }
            __device__ auto deduced@(float x) { return apart@(x) + 1; }
            __device__ double quotient@(double a, double b) { return a / b; }
            __device__ float far@(float);",
            &["x = far@(x);", "x = deduced@(x) / (x + 2.0);", "x = 7.0 / (both@(x) + 1.5);"],
        )
    },
    Feature {
        library: "struct Num@ { int v; constexpr __device__ Num@(int v) : v(v) {} };
            inline __device__ __noinline__ int read@(const Num@ &n) { return n.v; }
            __forceinline__ __device__ float digits@() { return read@(Num@(7)) * 10 + read@(Num@(8)); }",
        other: "__device__ float far@(float x) { return read@(Num@(1)) + x; }",
        expect: Expect::SameResults,
        ..plain(
            "temporaries of an inline function",
            "__device__ float far@(float);",
            &["x = far@(x);", "x += digits@();"],
        )
    },
];

/// Wrong code, but for the refusal.
pub const SHARED_BEHIND_EXPORT: Feature = Feature {
    other: "__device__ float read@(); __device__ float far@() { return read@(); }",
    expect: Expect::Whole("a function that other files can call uses the shared"),
    ..plain(
        "static shared memory behind another file's call",
        "static __shared__ float tile@[4]; __device__ float far@();
        __device__ float read@() { return tile@[1]; }",
        &["tile@[1] = x + 1; x = far@();"],
    )
};
