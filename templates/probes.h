// Added after a preprocessed source, to ask the compiler about its types. An explicit
// instantiation may name private members, and the numbers in it show in its symbol.
template <unsigned long long...> {{global}} void gpu_build_numbers() {}

// Makes the front end write out the name and the definition of T.
template <int, class T> {{global}} void gpu_build_name(T *p) { *(char *)(p + 1) = 0; }

// Its code shows how large the code generator takes T to be.
template <int, class T> {{global}} void gpu_build_stride(T *p, T **next) { *next = p + 1; }

// The length of an array of `char`, and 0 for any other type.
template <class T> struct gpu_build_text { static const unsigned long long length = 0; };
template <decltype(sizeof 0) N> struct gpu_build_text<const char (&)[N]> { static const unsigned long long length = N; };

// T without references, pointers, arrays and qualifiers. An overload on `const volatile` takes
// any qualifiers at once, where specialisations would be ambiguous for a const array.
template <class T> struct gpu_build_box { typedef T type; };
template <class T> gpu_build_box<T> gpu_build_bare(const volatile T *);
template <class T> gpu_build_box<T *> gpu_build_bare(T *const volatile __restrict *);
template <class T> struct gpu_build_strip;
template <class T> struct gpu_build_inner { typedef T type; };
template <class T> struct gpu_build_inner<T *> : gpu_build_strip<T> {};
template <class T> struct gpu_build_inner<T[]> : gpu_build_strip<T> {};
template <class T, decltype(sizeof 0) N> struct gpu_build_inner<T[N]> : gpu_build_strip<T> {};
template <class T> struct gpu_build_strip : gpu_build_inner<typename decltype(gpu_build_bare((T *)0))::type> {};
template <class T> struct gpu_build_strip<T &> : gpu_build_strip<T> {};
template <class T> using gpu_build_leaf = typename gpu_build_strip<T>::type;

// The kinds are those of `Kind` in describe.rs. Only a number can be made from 0.5 and compared.
template <class T, bool = __is_class(T) || __is_union(T), bool = __is_enum(T), class = void> struct gpu_build_number {
    static const int kind = 0, is_signed = 0;
};
template <class T> struct gpu_build_number<T, false, true, void> {
    static const int kind = 1, is_signed = (__underlying_type(T))-1 < 0;
};
template <class T> struct gpu_build_number<T, false, false, decltype(void((T)0.5f < 1))> {
    static const int kind = (T)0.5f == 0 ? 2 : (T)0.5f == 1 ? 3 : 4, is_signed = (T)-1 < 0;
};

// A type whose copy and move constructors are all deleted is "trivially copyable" too, but it is
// passed by its address.
template <class T> struct gpu_build_passing {
    static const bool is_trivial = __is_trivially_copyable(T) &&
        (__is_trivially_constructible(T, const T &) || __is_trivially_constructible(T, T &&));
};

// A type that is only declared has the size 0.
template <class T, class = void> struct gpu_build_facts {
    typedef char complete;
    static const unsigned long long size = 0, align = 0, kind = 0, is_signed = 0, is_trivial = 0;
};
template <class T> struct gpu_build_facts<T, decltype(void(sizeof(T)))> {
    typedef T complete;
    static const unsigned long long size = sizeof(T), align = alignof(T), kind = gpu_build_number<T>::kind,
                                    is_signed = gpu_build_number<T>::is_signed,
                                    is_trivial = gpu_build_passing<T>::is_trivial;
};
