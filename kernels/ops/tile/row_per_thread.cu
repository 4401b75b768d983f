// Each thread copies a whole row by itself. Neighbouring threads are a row apart, so every one of
// a warp's 32 accesses lands in a sector of its own, and long rows leave most of the GPU unused.
#include "intrinsics.cuh"

template <class T, class Index>
__global__ void __launch_bounds__(1024)
    tile_row_per_thread(const T* in, T* out, Index outer, Index inner, Index tiles) {
  BlockTrace trace;
  const i64 stride = i64(gridDim.x) * blockDim.x;
  for (i64 row = i64(blockIdx.x) * blockDim.x + threadIdx.x; row < outer * tiles; row += stride) {
    const void* source = in + Index(row) / tiles * inner;
    void* target = out + row * inner;
    memcpy(target, source, inner * sizeof(T));
  }
}
