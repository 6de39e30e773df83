// Lets several device-linked libraries that use cudadevrt share one program.
//
// Each device link defines the function through which cudadevrt announces itself, and waits for
// that call. Two definitions would clash, so each library renames its own and calls it itself.
extern "C" {
typedef void gpu_build_register(void (*)(void **), void *, void *, void (*)(void *));
__attribute__((weak)) void {{shared}}(void (*)(void **), void *, void *, void (*)(void *)) {}
// Undefined, and so null, where the library does not use cudadevrt.
__attribute__((weak)) gpu_build_register {{own}};
}

__attribute__((constructor)) static void gpu_build_announce() {
    if ({{own}}) {{own}}([](void **) {}, nullptr, nullptr, [](void *) {});
}

#define {{shared}} {{own}}
