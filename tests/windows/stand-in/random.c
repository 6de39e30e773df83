// Rust's standard library imports this from bcryptprimitives.dll, which Wine 8 lacks.
unsigned char SystemFunction036(void *buffer, unsigned length);

__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long length) {
    return SystemFunction036(buffer, length);
}
