// The output as one long line on grid.x, which has room for 2³¹ blocks: planes and batch no longer
// meet a limit, and tiny planes no longer make tiny blocks.
#include "axis.cuh"
#include "lookahead.cuh"
#include "slices.cuh"

template <class T, int V, class Index>
__global__ void __launch_bounds__(1024)
    pad_flat(const T* __restrict__ in, T* __restrict__ out, Slices<Index> slices,
             Axis<Index> depth, Axis<Index> height, Axis<Index> width, Lookahead<T, Index> ahead) {
  BlockTrace trace;
  const Index out_width = width.out.divisor;

  auto element = [&](Index i) {
    auto [row, x] = width.out.split(i);
    return in[source_row(row, depth, height, width) + width.source(x)];
  };

  auto vector = [&](Index i) {
    if (out_width + 1 < V) return gather<T, V>([&](int k) { return element(i + k); });
    // The vector touches two rows at most. Choosing between them needs no branch, so the threads
    // at a row's end do not hold up the rest of their warp.
    Split<Index> at = width.out.split(i);
    Index here = source_row(at.quotient, depth, height, width);
    Index next = source_row(at.quotient + 1, depth, height, width);
    return gather<T, V>([&](int k) {
      Index x = at.remainder + k;
      bool wraps = x >= out_width;
      return in[(wraps ? next : here) + width.source(wraps ? x - out_width : x)];
    });
  };

  write_slices<T, V>(out, slices, vector, element, ahead);
}
