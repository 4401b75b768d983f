// Rows shorter than a few vectors would have to be gathered element by element. Here each input
// element is loaded once, and its copies go to shared memory.
#include "stage.cuh"

constexpr int LOADS = 4;  // that a thread has on their way at once

template <class T, int V, class Index>
__global__ void __launch_bounds__(1024)
    tile_staged(const T* __restrict__ in, T* __restrict__ out, Slices<Index> slices,
                Lookahead<T, Index> ahead, Divider<Index> line, Divider<Index> inner, int tiles) {
  BlockTrace trace;
  write_staged<T, V>(out, slices, line, ahead, [&](T* lines, Index first, Index last) {
    const T* source = in + first * inner.divisor;
    const Index count = (last - first) * inner.divisor, step = blockDim.x;
    for (Index i = threadIdx.x; i < count; i += LOADS * step) {
      T loaded[LOADS];
      for (int k = 0; k < LOADS; ++k)
        if (i + k * step < count) loaded[k] = source[i + k * step];
      for (int k = 0; k < LOADS && i + k * step < count; ++k) {
        auto [row, column] = inner.split(i + k * step);
        T* copies = lines + (row * line.divisor + column);
        for (int copy = 0; copy < tiles; ++copy) copies[copy * int(inner.divisor)] = loaded[k];
      }
    }
  });
}
