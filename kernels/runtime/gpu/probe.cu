// A kernel that does next to nothing, built to need REGISTERS registers and STATIC_SHARED bytes.
#include "intrinsics.cuh"

// Fewer than this cannot be asked of the compiler: the kernel then has what it happens to need.
#define MIN_ON_REQUEST 24

#if LAUNCH_BOUNDS
#define HOLD_TO_REGISTERS __launch_bounds__(LAUNCH_BOUNDS)
#elif REGISTERS >= MIN_ON_REQUEST
#define HOLD_TO_REGISTERS __maxnreg__(REGISTERS)
#else
#define HOLD_TO_REGISTERS
#endif

extern "C" __global__ void HOLD_TO_REGISTERS
probe(char* data, u64* wrapped_blocks, u64 elements, int load_bytes, int never) {
  if (never) {
#if REGISTERS >= MIN_ON_REQUEST
    // More live values than there can be registers, so the compiler uses all that it may.
    volatile float* values = reinterpret_cast<volatile float*>(data);
    float live[272];
#pragma unroll
    for (int k = 0; k < 272; ++k) live[k] = values[k];
#pragma unroll
    for (int k = 0; k < 272; ++k) values[k] = live[271 - k];
#endif
#if STATIC_SHARED
    __shared__ volatile char reserved[STATIC_SHARED];
    reserved[never] = data[0];
    data[1] = reserved[load_bytes];
#endif
  }
  if (threadIdx.x | threadIdx.y | threadIdx.z) return;

  u64 block = (u64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  u64 threads = blockDim.x * blockDim.y * blockDim.z, end = min((block + 1) * threads, elements);
  if (block * threads < end && int(end - 1) != i64(end - 1)) atomicAdd(wrapped_blocks, 1ull);
  if (block != 0) return;

  [[maybe_unused]] u32 a, b, c, d;
  if (load_bytes == 16)
    asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(data));
  if (load_bytes == 8) asm volatile("ld.volatile.v2.u32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "l"(data));
  if (load_bytes == 4) asm volatile("ld.volatile.u32 %0, [%1];" : "=r"(a) : "l"(data));
  if (load_bytes == 2) asm volatile("ld.volatile.u16 %0, [%1];" : "=r"(a) : "l"(data));
}
