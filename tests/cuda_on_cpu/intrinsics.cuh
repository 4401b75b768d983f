// The CPU twin of kernels/include/intrinsics.cuh, plus the CUDA built-ins that the kernels use.
#pragma once
#include <pthread.h>

#include <algorithm>

#include "halves.h"

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

struct Dim3 {
  u32 x, y, z;
};
inline Dim3 gridDim, blockDim;
inline thread_local Dim3 blockIdx, threadIdx;

inline pthread_barrier_t block_barrier;
inline void __syncthreads() { pthread_barrier_wait(&block_barrier); }

inline void* block_memory;
template <class T>
T* shared_memory() {
  return static_cast<T*>(block_memory);
}

// A real read, so that the sanitizer sees one that strays.
inline void prefetch(const void* address) { *static_cast<const volatile u8*>(address); }

template <class Stored>
void store_streaming(Stored* place, Stored value) {
  *place = value;
}

using std::max, std::memcpy, std::min;

inline u32 multiply_high(int a, int b) { return u64(u32(a)) * u32(b) >> 32; }
inline u64 multiply_high(i64 a, i64 b) { return (unsigned __int128)u64(a) * u64(b) >> 64; }
inline u32 funnel_shift(u32 low, u32 high, u32 bits) { return (u64(high) << 32 | low) >> bits % 32; }
inline u32 low_bits(int count) { return (u64(1) << std::clamp(count, 0, 32)) - 1; }

template <class T>
const T* in_global_memory(const T* pointer) {
  return pointer;
}

template <class T>
const T* as_plain_memory(const T* parameter) {
  return parameter;
}

struct BlockTrace {
  BlockTrace() {}
};
