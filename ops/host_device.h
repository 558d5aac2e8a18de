#pragma once

// Marks arithmetic that the CPU kernels, the CUDA kernels and the loader share. Such headers are C++17.
#ifdef __CUDACC__
#define FRCNN_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define FRCNN_HOST_DEVICE inline
#endif
