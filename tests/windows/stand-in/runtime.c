// Stands in for the part of Microsoft's C runtime that is linked into every program. The rest
// is in DLLs, which Wine has.
#include <windows.h>

// Code that uses floating point refers to the first, and C++ exceptions to the second.
int _fltused;
void *type_info_table[2] __asm__("\"??_7type_info@@6B@\"");

// The linker sorts sections by the name after their `$`, so each pair brackets a list.
#define BRACKET(name, where) void *const name __attribute__((section(where))) = 0
BRACKET(first_tls_callback, ".CRT$XLA");
BRACKET(last_tls_callback, ".CRT$XLZ");
BRACKET(first_c_initialiser, ".CRT$XIA");
BRACKET(last_c_initialiser, ".CRT$XIZ");
BRACKET(first_constructor, ".CRT$XCA");
BRACKET(last_constructor, ".CRT$XCZ");

ULONG _tls_index;
char tls_start __attribute__((section(".tls"))) = 0;
char tls_end __attribute__((section(".tls$ZZZ"))) = 0;
const IMAGE_TLS_DIRECTORY _tls_used = {
    (ULONG_PTR)&tls_start, (ULONG_PTR)&tls_end, (ULONG_PTR)&_tls_index,
    (ULONG_PTR)(&first_tls_callback + 1), 0, 0,
};

// gcc's library has the stack probe under another name.
__asm__(".text\n.globl __chkstk\n__chkstk: jmp ___chkstk_ms");

// NVIDIA's libraries are built with stack cookies, which are not checked here.
unsigned long long __security_cookie = 1;
void __security_check_cookie(void) {}
int __GSHandlerCheck(void) { return ExceptionContinueSearch; }

// The guard of a function's static variable, for one thread.
int _Init_thread_epoch __attribute__((section(".tls$"))) = 0x80000000;
void _Init_thread_header(int *guard) { if (*guard == 0) *guard = -1; }
void _Init_thread_footer(int *guard) { *guard = 0x80000001; }

int _crt_atexit(void (*)(void));
int atexit(void (*function)(void)) { return _crt_atexit(function); }

void _initterm(const void *first, const void *last);
void run_constructors(void) {
    _initterm(&first_c_initialiser, &last_c_initialiser);
    _initterm(&first_constructor, &last_constructor);
}

BOOL _DllMainCRTStartup(void *module, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH) run_constructors();
    return TRUE;
}
