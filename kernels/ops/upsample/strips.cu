// Each thread walks down a strip of the output, V columns wide, and stores a vector in each row.
#include "lookahead.cuh"
#include "strip.cuh"

// The 1 frees the compiler to spend registers on sending all of a row's loads at once.
template <class T, int V, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024, 1)
    upsample_strips(const T* __restrict__ in, T* __restrict__ out, Axis<Real, Index> ys,
                    Axis<Real, Index> xs, Divider<Index> across, Index strips, Index strip_rows,
                    Index rows, Lookahead<T, Index> ahead) {
  BlockTrace trace;
  for (Index turn = blockIdx.x, strip; (strip = turn * blockDim.x + threadIdx.x) < strips;
       turn += gridDim.x) {
    ahead.fetch(turn);
    const Split<Index> at = across.split(strip);
    const Index left = at.remainder * V, first = at.quotient * strip_rows;
    auto column = [&](int k) { return left + k; };
    auto store = [&](Index row, Elements<T, V> pixels) {
      ahead.store((Elements<T, V>*)(out + (row * xs.out.divisor + left)), pixels);
    };
    walk_strip<V>(in, ys, xs, first, min(first + strip_rows, rows), column, store);
  }
}
