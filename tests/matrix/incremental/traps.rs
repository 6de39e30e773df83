//! C++ that parts are likely to get wrong.

use super::features::{Expect, Feature, plain};

const MISREAD: Expect = Expect::Whole("the compiler reads");
const SHARED: Expect = Expect::Whole("whose address is taken uses the shared");

/// Each of these once gave wrong code, or an error.
pub const TRAPS: &[Feature] = &[
    plain(
        "a specialisation that does not repeat __device__",
        "template <class T> __device__ T act@(T);
        template <> float act@<float>(float x) { return x * 3; }",
        &["x = act@(x);"],
    ),
    Feature {
        expect: MISREAD,
        ..plain(
            "a requires clause of two brackets",
            "template <class T> requires (sizeof(T) > 1) && (sizeof(T) < 9)
            __device__ float act@(T x) { return x + 5; }",
            &["x = act@(x);"],
        )
    },
    Feature {
        expect: MISREAD,
        ..plain(
            "less-than in a result's type",
            "template <bool, class T> struct If@ {};
            template <class T> struct If@<true, T> { using type = T; };
            template <bool B, class T> using if@ = typename If@<B, T>::type;
            template <class T> if@<sizeof(T) < 8, float> __device__ act@(T x) { return x - 7; }",
            &["x = act@(x);"],
        )
    },
    Feature {
        expect: Expect::Whole("a part has an error"),
        ..plain(
            "digraphs",
            "void host@() <% %> __device__ float act@(float x) { return x * x; }",
            &["x = act@(x);"],
        )
    },
    plain(
        "a class that looks like a function",
        "template <bool> struct Base@ { static constexpr int n = 1; };
        struct Traits@ : Base@<sizeof(float) < 8> { static constexpr int n = 3; };",
        &["x *= Traits@::n;"],
    ),
    Feature {
        library: "struct Fix@ { float v; }; struct scale@ {};
            inline __device__ float operator*(int a, Fix@ scale@) { return a + scale@.v; }
            template <class T> __device__ float operator*(T a, const Fix@ &b) { return a * b.v; }",
        expect: MISREAD,
        ..plain("a library's operator that is used without its name", "", &["x = 3 * Fix@{x};"])
    },
    Feature {
        expect: MISREAD,
        ..plain(
            "a friend that another kernel instantiates",
            "struct Tag@ { friend __device__ auto secret@(Tag@); };
            template <int N> struct Give@ { friend __device__ auto secret@(Tag@) { return N; } };
            template <class T> __device__ auto ask@(T t, int) -> decltype(secret@(t), 1) { return 2; }
            template <class T> __device__ int ask@(T, long) { return 3; }
            extern \"C\" __global__ void give@(float *p) { p[0] += sizeof(Give@<4>); }",
            &["x *= ask@(Tag@{}, 0);"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "a kernel in every part, which calls pow",
            "extern \"C\" __global__ auto kept@(float *p) -> void { p[1] = pow(p[1] + 2.0, 2.5); }
            template <int L, int N = 1 << L> __global__ void also@(float *p) { p[2] += N; }
            template __global__ void also@<2>(float *);",
            &["x += 1;", "x += 2;", "x = pow(x + 2.0, 3.5);", "x += 3;", "x += 4;"],
        )
    },
    Feature {
        expect: SHARED,
        ..plain(
            "shared memory behind a function pointer",
            "__shared__ float tile@[4];
            __device__ float read@(int i) { return tile@[i]; }
            __device__ float (*reader@)(int);
            extern \"C\" __global__ void arm@(float *) { reader@ = read@; } void *kept@ = (void *)arm@;",
            &["tile@[1] = x + 1; x = reader@(1);"],
        )
    },
    Feature {
        expect: SHARED,
        ..plain(
            "shared memory behind a virtual call",
            "__shared__ float tile@[4];
            struct Reader@ { virtual __device__ float at(int i) const { return tile@[i]; } };
            __device__ Reader@ *reader@;
            extern \"C\" __global__ void arm@(float *) { reader@ = new Reader@; } void *kept@ = (void *)arm@;",
            &["tile@[1] = x + 1; x = reader@->at(1);"],
        )
    },
    Feature {
        expect: Expect::Whole("may lack an attribute"),
        ..plain(
            "attributes on explicit instantiations",
            "template <class T> __global__ void limited@(float *p) { p[6] += sizeof(T); }
            template __global__ void __maxnreg__(32) limited@<int>(float *);
            template __global__ void\n#if __CUDA_ARCH__ >= 900\n__cluster_dims__(1, 1, 1)\n#endif
            limited@<char>(float *);",
            &["x += 1;"],
        )
    },
    Feature {
        library: "struct Num@ { int v; }; struct by@ {};
            constexpr int operator*(int a, Num@ by@) { return a + by@.v; }
            template <class T> constexpr int operator*(T a, const Num@ &b) { return a * b.v; }",
        expect: Expect::Whole("may lack an attribute"),
        ..plain(
            "an attribute whose value a part would get wrong",
            "extern \"C\" __global__ void __maxnreg__(2 * Num@{30}) valued@(float *p) { p[6] += 1; }",
            &["x += 1;"],
        )
    },
    Feature {
        expect: Expect::Whole("differ in alignment"),
        ..plain(
            "dynamic shared arrays of different alignments",
            "extern __shared__ __align__(128) char tile@[]; extern __shared__ int words@[];",
            &[
                "x += words@ != nullptr; words@[0] = x;",
                "__shared__ int s[4]; s[(int)x & 3] = 1; tile@[0] = 7; __syncthreads();
                x += s[(int)x & 3] + (tile@ - (char *)words@);",
            ],
        )
    },
    Feature {
        expect: Expect::Whole("`.global`"),
        ..plain(
            "a variable that inline PTX declares",
            "",
            &[r#"int n; asm volatile("{ .global .u32 n; atom.global.add.u32 %0, [n], 3; }" : "=r"(n));
                x += n;"#],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "a dollar in the name of a function whose address is taken",
            "__device__ float big$fn@(float *p) {
                float a[60], sum = 1; for (int i = 0; i < 60; i++) a[i] = p[i + threadIdx.x];
                __syncthreads();
                for (int i = 0; i < 60; i++) sum = sum / 16 * a[i] + a[59 - i];
                return sum > 0;
            }
            __device__ float (*pointer@)(float *); __device__ int $strange@ = 2;
            extern \"C\" __global__ void arm@(float *) { pointer@ = big$fn@; } void *kept@ = (void *)arm@;",
            &["x += pointer@(p);", "x += $strange@;"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "functions with the names of instructions",
            "#ifndef OPCODES\n#define OPCODES
            extern \"C\" __device__ __noinline__ float add(float x) { return x + 1; }
            extern \"C\" __device__ __noinline__ float f32(float x) { return x * 2; }
            extern \"C\" __device__ __noinline__ float ret(float x) { return x - 3; }\n#endif",
            &["x = add(x) + f32(x);", "x = ret(x);"],
        )
    },
    Feature {
        expect: Expect::SameResults,
        ..plain(
            "a kernel whose address is taken",
            "#define TARGET@(n) extern \"C\" __global__ void n(float *p) { \
                ballast(); ballast(); ballast(); ballast(); p[3] += 1; }
            TARGET@(a@) TARGET@(b@) TARGET@(c@) TARGET@(d@)
            __device__ void *volatile kernel@;",
            &["kernel@ = (void *)a@; kernel@ = (void *)b@; kernel@ = (void *)c@;
                kernel@ = (void *)d@; x += kernel@ != nullptr;"],
        )
    },
];
