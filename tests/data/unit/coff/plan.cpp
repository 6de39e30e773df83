// clang++ --target=x86_64-pc-windows-msvc -fno-rtti -mno-incremental-linker-compatible -c plan.cpp -o plan.obj
template <class T> struct Plan {
    static int tile() { static int calls; return "text"[calls++]; }
};
__declspec(dllexport) inline int exported() { return 1; }
extern "C" int outside();
extern "C" int one() { return Plan<int>::tile() + exported() + outside(); }
