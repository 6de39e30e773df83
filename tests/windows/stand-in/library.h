// Stands in for each of Microsoft's headers that the toolkit's own include. It declares only
// what those use.
#pragma once

typedef unsigned long long size_t;
typedef unsigned long long uintptr_t;
typedef long long ptrdiff_t;
typedef long clock_t;

#define NULL 0
#define _ACRTIMP
#define _CRTIMP
#define __CRTDECL __cdecl
#define _CRT_DEPRECATE_TEXT(text)

#define CHAR_BIT 8
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 0xffffffffffffffffULL

extern "C" {
int __cdecl atexit(void(__cdecl *)(void));
void __cdecl exit(int);
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
unsigned long long _byteswap_uint64(unsigned long long);
double _j0(double), _j1(double), _jn(int, double), _y0(double), _y1(double), _yn(int, double);
}

template <class T> bool signbit(T);
template <class T> bool isfinite(T);
template <class T> bool isnan(T);
template <class T> bool isinf(T);

namespace std {
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <class T> constexpr bool is_arithmetic_v = true;
template <class A, class B> using _Common_float_type_t = double;
template <class T> constexpr T &&forward(T &value) { return static_cast<T &&>(value); }
template <class T> constexpr T &&move(T &value) { return static_cast<T &&>(value); }
}
