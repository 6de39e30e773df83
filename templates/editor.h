// What nvcc knows and clang does not, so that an editor shows no false errors. Nothing is compiled
// with this file.

// Not knowing the toolkit's version, clang turns `<<<>>>` into this call, which CUDA 10 removed.
extern "C" cudaError_t cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = 0);

// Without it, cooperative groups have clusters only under nvcc.
#define _CG_CLUSTER_INTRINSICS_AVAILABLE

// Loads and stores with a cache hint. Where clang has its own, those win over a template.
template <class T> __device__ T __ldca(const T *);
template <class T> __device__ T __ldcg(const T *);
template <class T> __device__ T __ldcs(const T *);
template <class T> __device__ T __ldcv(const T *);
template <class T> __device__ T __ldlu(const T *);
template <class T, class Value> __device__ void __stcg(T *, Value);
template <class T, class Value> __device__ void __stcs(T *, Value);
template <class T, class Value> __device__ void __stwb(T *, Value);
template <class T, class Value> __device__ void __stwt(T *, Value);
