// Everything that only a GPU can compile: half conversions, intrinsics and tracing.
// The tests swap in a twin of this header to run the same kernels on the CPU.
#pragma once
#include "types.h"

__device__ inline float widen(f16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

__device__ inline float widen(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }

__device__ inline void narrow(float value, f16& half) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
}

__device__ inline void narrow(float value, bf16& half) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
#else
  half.bits = round_to_bf16(__float_as_uint(value));
#endif
}

__device__ inline u32 multiply_high(int a, int b) { return __umulhi(a, b); }
__device__ inline u64 multiply_high(i64 a, i64 b) { return __umul64hi(a, b); }

// The 32 bits that start `bits` into the 64-bit value high:low.
__device__ inline u32 funnel_shift(u32 low, u32 high, u32 bits) {
  return __funnelshift_r(low, high, bits);
}

// A mask of so many low bits: none below 0, and all from 32 on.
__device__ inline u32 low_bits(int count) { return __funnelshift_lc(~0u, 0, max(count, 0)); }

// The compiler cannot tell where a pointer from a table leads, and would use slower generic loads.
template <class T>
__device__ const T* in_global_memory(const T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// Parameters are read through the constant cache, which serves a warp one address at a time.
// Hiding where a pointer came from makes its loads ordinary ones, which serve all lanes at once.
template <class T>
__device__ const T* as_plain_memory(const T* parameter) {
  asm("" : "+l"(parameter));
  return parameter;
}

// Asks L2 to fetch a line from memory, and does not wait for it.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// L2 lets go of such a line before any other. Narrower stores are left as they are.
template <class Stored>
__device__ void store_streaming(Stored* place, Stored value) {
  if constexpr (sizeof(Stored) == 16) __stcs((uint4*)place, reinterpret_cast<uint4&>(value));
  else *place = value;
}

// The shared memory that the launch asked for.
template <class T>
__device__ T* shared_memory() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<T*>(shared_words);
}

__device__ inline u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
  return now;
}

// Declared at the top of a kernel, this records the block's SM, start and end in a traced build.
// In every other build it is nothing at all.
#ifdef TRACE_BLOCKS
struct BlockRecord {
  u64 start, end, sm;
};
__device__ BlockRecord* block_records;

// It holds nothing in registers, which would change the occupancy that it is there to show.
struct BlockTrace {
  static __device__ BlockRecord& record() {
    u64 row = u64(blockIdx.z) * gridDim.y + blockIdx.y;
    return block_records[row * gridDim.x + blockIdx.x];
  }

  __device__ BlockTrace() {
    if (threadIdx.x != 0) return;
    u64 now = nanoseconds();
    u32 sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    record().start = now, record().sm = sm;
  }

  // Whichever threads of a warp finish together send one of their number.
  __device__ ~BlockTrace() {
    if (threadIdx.x % 32 == __ffs(__activemask()) - 1) atomicMax(&record().end, nanoseconds());
  }
};
#else
struct BlockTrace {
  __device__ BlockTrace() {}
};
#endif
