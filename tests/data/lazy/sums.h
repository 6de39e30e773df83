typedef struct { long parts[5]; } Large;
typedef float Four __attribute__((vector_size(16)));
typedef float Eight __attribute__((vector_size(32)));
typedef float Sixteen __attribute__((vector_size(64)));

// More of each kind than there are registers for.
double many(long, long, long, long, long, long, long, long, long, double, double, double, double, double,
            double, double, double, double);
double variadic(int count, ...);
Large large(long first);
float four(Four, Four);
#ifdef __x86_64__
__attribute__((target("avx"))) float eight(Eight, Eight);
__attribute__((target("avx512f"))) float sixteen(Sixteen, Sixteen);
#endif
int release(void);
extern int table[4];
