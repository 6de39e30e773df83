// nvcc defines __NVCC__ for plain C++ files too. The CCCL of early CUDA 13 then compiles its device
// code there, and fails. So it makes up its mind here, with that macro hidden.
#if defined(__cplusplus) && !defined(__CUDACC__) && defined(__has_include)
#if __has_include(<cuda/std/__cccl/compiler.h>)
#pragma push_macro("__NVCC__")
#undef __NVCC__
#include <cuda/std/__cccl/compiler.h>
#pragma pop_macro("__NVCC__")
#endif
#endif
