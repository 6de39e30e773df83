template <class T> struct Plan {
    __attribute__((noinline)) static int tile() { return 100; }
};
int enrolled;
extern "C" int stored_tile() { return Plan<int>::tile() + enrolled; }
