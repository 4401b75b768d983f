// Each thread walks down a strip of the output: G vectors of V columns, spread evenly across the
// row. Its columns' taps are worked out once, and the two input rows that it has blended stay in
// registers for as long as output rows fall between them.
#include "axis.cuh"

template <class T, int V, int G, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024, 1)
    upsample_strips(const T* __restrict__ in, T* __restrict__ out, Axis<Real, Index> ys,
                    Axis<Real, Index> xs, Divider<Index> across, Index strips, Index strip_rows,
                    Index rows) {
  BlockTrace trace;
  struct alignas(sizeof(T) * V) Stored { T element[V]; };
  const Index width = xs.out.divisor, stride = Index(gridDim.x) * blockDim.x;

  for (Index strip = Index(blockIdx.x) * blockDim.x + threadIdx.x; strip < strips; strip += stride) {
    const Split<Index> at = across.split(strip);
    Index column[G], row = at.quotient * strip_rows, last = min(row + strip_rows, rows), kept = -1;
    Tap<Index> x[G * V];
    Real upper[G * V], lower[G * V] = {};
    for (int g = 0; g < G; ++g) column[g] = (at.remainder + g * across.divisor) * V;
    for (int k = 0; k < G * V; ++k) x[k] = xs.tap(min(column[k / V] + k % V, width - 1));
    auto blended = [&](Index source_row, int k) {
      return blend_across(in + (source_row * xs.in + x[k].low), x[k].has_next, xs.weight(x[k].past));
    };

    // Rows are numbered through all planes, so a strip may run from one into the next.
    while (row < last) {
      auto [plane, row_in_plane] = ys.out.split(row);
      Tap<Index> y = ys.tap(row_in_plane);
      Index top = plane * ys.in + y.low, bottom = top + y.has_next;
      if (top == kept) {
        for (int k = 0; k < G * V; ++k) upper[k] = lower[k], lower[k] = blended(bottom, k);
      } else {
        for (int k = 0; k < G * V; ++k) upper[k] = blended(top, k), lower[k] = blended(bottom, k);
      }
      kept = bottom;

      const Index stop = min(last, (plane + 1) * ys.out.divisor);
#pragma unroll 1
      do {
        for (int g = 0; g < G; ++g) {
          Stored result;
          for (int k = 0; k < V; ++k)
            narrow(blend(upper[g * V + k], lower[g * V + k], ys.weight(y.past)), result.element[k]);
          if (column[g] < width) *reinterpret_cast<Stored*>(out + (row * width + column[g])) = result;
        }
      } while (++row < stop && (y.past += ys.step) < ys.scale.divisor);
    }
  }
}
