// Nothing to load, so all that matters is storing whole, aligned sectors. The first block writes
// the `head`, the elements before the first 128-byte boundary, one by one; the rest are vectors.
#include "slices.cuh"

template <class T, int V, class Index>
__global__ void __launch_bounds__(1024)
    fill_vectorized(T* out, T value, int head, Slices<Index> after_head) {
  BlockTrace trace;
  if (blockIdx.x == 0) {
#pragma unroll 1
    for (int i = threadIdx.x; i < head; i += blockDim.x) out[i] = value;
  }

  auto element = [&](Index) { return value; };
  auto vector = [&](Index) { return gather<T, V>(element); };
  write_slices<T, V>(out + head, after_head, vector, element);
}
