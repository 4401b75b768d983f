// Each thread copies one element per step. Neighbouring threads touch neighbouring addresses, so
// a warp's accesses coalesce into a few whole sectors.
#include "intrinsics.cuh"

// T must be the real element type: with a fixed 4-byte one, every other dtype comes out wrong.
template <class T, class Index>
__global__ void __launch_bounds__(1024)
    tile_element_per_thread(const T* in, T* out, Index outer, Index inner, Index tiles) {
  BlockTrace trace;
  const i64 n = outer * tiles * inner, stride = i64(gridDim.x) * blockDim.x;
  for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += stride) {
    Index row = Index(i) / inner / tiles, column = Index(i) % inner;
    out[i] = in[row * inner + column];
  }
}
