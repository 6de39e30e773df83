//! Ordinary C++, which parts must cope with.

use super::features::{Expect, Feature, plain};

pub const ORDINARY: &[Feature] = &[
    plain(
        "specialisations",
        "template <class T> __device__ float size@(T) { return 1; }
        template <> __device__ float size@<double>(double x) { return x + 2; }
        template <class T> struct Kind@ { static constexpr int n = 3; };
        template <class T> struct Kind@<T *> { static constexpr int n = 4; };",
        &["x += size@(x);", "x = size@(x * 2.0);", "x *= Kind@<float *>::n + Kind@<int>::n;"],
    ),
    plain(
        "overloads",
        "__device__ float over@(int x) { return x + 1; }
        __device__ float over@(float x, float by = 2) { return x * by; }
        namespace n@ { struct A { float v; }; __device__ float over@(A a) { return -a.v; } }",
        &["x = over@((int)x);", "x = over@(x);", "x = over@(n@::A{x});"],
    ),
    plain(
        "operators",
        "struct V@ { float v; __device__ operator float() const { return v + 1; }
            __device__ float operator()(float x) const { return v * x; } };
        __device__ V@ operator-(V@ a, V@ b) { return {a.v - 2 * b.v}; }",
        &["x = V@{x} - V@{1};", "x = V@{2}(x);"],
    ),
    plain(
        "friends",
        "template <class T> class Box@ { T v; public: __device__ Box@(T v) : v(v) {}
            friend __device__ float open@(Box@ b) { return b.v + sizeof(T); } };",
        &["x = open@(Box@<float>(x));", "x = open@(Box@<short>(x));"],
    ),
    plain(
        "concepts",
        "template <class T> concept Wide@ = sizeof(T) > 4;
        template <Wide@ T> __device__ float pick@(T x) { return x + 8; }
        template <class T> __device__ float pick@(T x) { return x + 4; }",
        &["x = pick@(x);", "x = pick@((double)x);"],
    ),
    plain(
        "parameter packs",
        "template <class... Rest> __device__ float sum@(float first, Rest... rest) { return (first + ... + rest); }
        template <int N, class... Rest> __global__ void fold@(float *p, Rest... rest) {
            ballast(); float x = N; if constexpr (sizeof...(Rest) > 0) (..., (x += rest[N])); p[3] += x;
        }
        void all@(float *p) { fold@<1><<<1, 1>>>(p); fold@<2><<<1, 1>>>(p); fold@<3><<<1, 1>>>(p); }",
        &["x = sum@(x, 1, 2.0f);", "x = sum@(x, x);", "x = sum@(x);"],
    ),
    plain(
        "lambdas and ranges",
        "struct Three@ { float v[3]; };
        __device__ const float *begin(const Three@ &t) { return t.v; }
        __device__ const float *end(const Three@ &t) { return t.v + 3; }
        template <class F> __device__ float twice@(F f, float x) { return f(f(x)); }",
        &["for (float v : Three@{x, 1, 2}) x += v;", "x = twice@([=](float v) { return v + x; }, 1);"],
    ),
    plain(
        "layouts and enums",
        "#pragma pack(push, 1)\nstruct Packed@ { char c; float f; };\n#pragma pack(pop)
        enum { Two@ = 2 }; typedef struct { int bits : 5; } Bits@;",
        &[
            "x += ((Packed@ *)p)->f > 0;",
            "switch ((int)x) { case Two@: x = 1; default: x += Bits@{(int)x}.bits; }",
        ],
    ),
    plain(
        "a template kernel",
        "template <int N> __global__ void times@(float *p) { ballast(); p[4] += N; }
        template __global__ void times@<2>(float *);
        void launch@(float *p) { times@<3><<<1, 1>>>(p); }",
        &["x += 1;"],
    ),
    plain(
        "a template with many instances",
        "template <int N> __device__ float step@(float x) { return x * N + 1; }
        template <> __device__ float step@<3>(float x) { return x - 3; }
        template <class T, int N> __global__ void many@(float *p) {
            ballast(); ballast();
            if constexpr (N % 2) p[16 + N] = step@<N>((T)p[N]); else p[16 + N] += sizeof(T) * N;
        }
        template <int N> void launch@(float *p) {
            many@<float, N><<<1, 1>>>(p);
            if constexpr (N % 3 == 0) many@<short, N><<<1, 1>>>(p);
            if constexpr (N > 0) launch@<N - 1>(p);
        }
        void all@(float *p) { launch@<11 + @>(p); }",
        &["x = step@<3>(x);", "x = step@<4>(x);"],
    ),
    plain(
        "instances for classes, enums and functions",
        "namespace ops@ {
            enum class Mode { Add, Scale };
            struct Negate { __device__ float operator()(float x) const { return -x; } };
            template <int N> struct Shift { __device__ float operator()(float x) const { return x + N; } };
            __device__ float halve(float x) { return x / 2; }
            __device__ float square(float x) { return x * x; }
            template <class Op, Mode M, float (*F)(float)> static __global__ void apply(float *p) {
                ballast(); ballast();
                p[5] = M == Mode::Add ? p[6] + Op()(F(p[7])) : p[6] * Op()(F(p[7]));
            }
            template <> __global__ void apply<Negate, Mode::Add, halve>(float *p) { p[5] = 9; }
            template <class... Ops> void each(float *p) {
                (apply<Ops, Mode::Add, halve><<<1, 1>>>(p), ...);
                (apply<Ops, Mode::Scale, square><<<1, 1>>>(p), ...);
            }
            void all(float *p) { each<Negate, Shift<1>, Shift<2>, Shift<-3>, Shift<4>>(p); }
        }",
        &["x = ops@::Shift<2>()(x);", "x = ops@::halve(x);"],
    ),
    plain(
        "instances for typedefs",
        "struct Pair@ { float a, b; }; typedef Pair@ pair@; typedef signed int word@; using row@ = float *;
        template <int N> struct Tile@ { typedef short Row[2]; };
        template <class T> __device__ float width@(T *row) { return sizeof(*row); }
        template <class T> __device__ float first@(const T value) { return sizeof(T) + *(const char *)&value; }
        template <class T> __global__ void fill@(float *p) {
            ballast(); const T one{}; typename Tile@<sizeof(T)>::Row row; p[7] += first@(one) + width@(&row);
        }
        void each@(float *p) { fill@<pair@><<<1, 1>>>(p); fill@<word@><<<1, 1>>>(p); fill@<row@><<<1, 1>>>(p); }",
        &["x += first@<Pair@>({x, 1});", "x += first@<int>(x);", "x += first@<float *>(nullptr);"],
    ),
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "instances with state",
            "template <int N> __device__ float seen@ = N;
            template <int N> __device__ __noinline__ float bump@() { static int n = N; return ++n; }
            template <int N> __global__ void count@(float *p) {
                ballast(); ballast();
                p[32 + N] = (seen@<N % 3> += 1) + bump@<N % 2>();
            }
            #define COUNT@(n) template __global__ void count@<n>(float *); template __global__ void count@<n + 1>(float *);
            COUNT@(0) COUNT@(2) COUNT@(4) COUNT@(6) COUNT@(8)",
            &["x += seen@<1>;", "x += bump@<0>();"],
        )
    },
    plain(
        "shared memory",
        "__shared__ float tile@[8]; __device__ float peek@(int i) { return tile@[i]; }",
        &[
            "tile@[threadIdx.x] = x; __syncthreads(); x += peek@(0);",
            "__shared__ float s[2]; s[threadIdx.x] = x; __syncthreads(); x *= s[0];",
        ],
    ),
    plain(
        "dynamic shared memory",
        "extern __shared__ float floats@[]; extern __shared__ __align__(8) char bytes@[];",
        &[
            "floats@[threadIdx.x] = x; __syncthreads(); x += floats@[0];",
            "floats@[0] = x; __syncthreads(); x += bytes@[threadIdx.x + 3];",
            "x += 1;",
        ],
    ),
    plain(
        "attributes",
        "#define HEAVY@ { ballast(); ballast(); ballast(); ballast(); p[6] += 1; }
        template <int N> __global__ void __maxnreg__(24 + 8 * N) limited@(float *p) HEAVY@
        void each@(float *p) { limited@<1><<<1, 1>>>(p); limited@<2><<<1, 1>>>(p); }
        extern \"C\" __global__ void __launch_bounds__(128, 2) bounded@(float *);
        extern \"C\" __global__ void bounded@(float *p) HEAVY@
        extern \"C\" __global__ void\n#if __CUDA_ARCH__ >= 900\n__cluster_dims__(1, 1, 1)\n#endif
        clustered@(float *p) HEAVY@",
        &["x += 1;"],
    ),
    plain(
        "inline PTX",
        "",
        &[r#"asm("{ .reg .f32 t; add.f32 t, %0, %0; mul.f32 %0, t, t; }" : "+f"(x));"#, "x += 1;"],
    ),
    Feature {
        // cicc moves a file's shared array into a part's only user of it, ahead of this variable.
        expect: Expect::SameResults,
        ..plain(
            "shared memory in inline PTX",
            "",
            &[r#"asm volatile("{ .shared .f32 s; st.shared.f32 [s], %0; ld.shared.f32 %0, [s]; }" : "+f"(x));"#],
        )
    },
    Feature {
        library: "struct Lib@ { float v; }; struct Idle@ { int unused; };
            inline __device__ float operator+(Lib@ a, float b) { return a.v - b; }
            template <class T> __device__ T square@(T x) { return x * x; }
            inline __device__ float root@(float x) { return square@(x) + 1; }",
        ..plain("a system header", "", &["x = Lib@{x} + 1;", "x = root@(x);", "x = square@((int)x);"])
    },
    Feature {
        library: "template <class T> __device__ float call@(T t) { return unnamed@(t); }",
        ..plain(
            "a function that only a library names",
            "struct Arg@ { float v; }; __device__ float unnamed@(Arg@ a) { return a.v + 6; }",
            &["x = call@(Arg@{x});", "x += 1;"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "shared state",
            "__device__ float total@ = 1; __constant__ float factors@[2] = {2, 3};
            __device__ int &counter@() { static int n = 5; return n; }",
            &["total@ += x;", "counter@() += 2;", "x = total@ * factors@[x > 1] + counter@();"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "function pointers",
            "__device__ float half@(float x) { return x / 2; }
            __device__ float third@(float x) { return x / 3; }
            __device__ float (*table@[2])(float) = {half@, third@};",
            &["x = table@[x > 2](x);", "x = half@(x);", "x += table@[0] == half@; table@[0] = third@;"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "virtual calls",
            "struct Shape@ { virtual __device__ float sides() const { return 0; } };
            struct Square@ : Shape@ { __device__ float sides() const override { return 4; } };",
            &["Square@ s; const Shape@ *volatile shape = &s; x += shape->sides();"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "calls that are not inlined",
            "static __device__ __noinline__ float apart@(float x, int n) { return x / (n + 1.5f); }",
            &[
                "x = apart@(x, 1);",
                "x = pow(fabs(x) + 1.0, 0.25);",
                "x = apart@(x, 2) + sin(x * 1e9);",
                "x = pow(fabs(x) + 1.0, 0.75);",
            ],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "strings and tables",
            "__device__ const char *names@[2] = {\"one\", \"two\"};
            __device__ float look@(int i) { static const float t[] = {3, 1, 4, 1}; return t[i & 3]; }",
            &["x += names@[x > 2][1];", "x += \"text\"[(int)x & 3] + __func__[x > 2];", "x = look@(x);"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "a jump table",
            "#define CASES@(n) case n: x = x * n + p[n % 5]; break; case n + 1: x = sqrtf(x + n); break;",
            &[
                "switch ((int)x) { CASES@(0) CASES@(2) CASES@(4) CASES@(6) CASES@(8) CASES@(10) }",
                // Parts then differ in their kinds of section.
                "__shared__ float s[2]; s[threadIdx.x] = x; __syncthreads(); x *= s[0];",
                "x += 1;",
            ],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "the driver's functions",
            "__device__ float checked@(float x) { assert(x != -12345); return x + 1; }",
            &["x = checked@(x);", "if (x == -12345) printf(\"%f\", x);", "x += 1;"],
        )
    },
];
