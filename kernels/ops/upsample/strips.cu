// Each thread walks down a strip of the output, V columns wide. Its columns' taps are worked out
// once, and the two input rows that it has blended stay in registers for as long as output rows
// fall between them.
#include "axis.cuh"

// The 1 frees the compiler to spend registers on sending all of a row's loads at once.
template <class T, int V, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024, 1)
    upsample_strips(const T* __restrict__ in, T* __restrict__ out, Axis<Real, Index> ys,
                    Axis<Real, Index> xs, Divider<Index> across, Index strips, Index strip_rows,
                    Index rows) {
  BlockTrace trace;
  struct alignas(sizeof(T) * V) Stored { T element[V]; };
  const Index stride = Index(gridDim.x) * blockDim.x;

  for (Index strip = Index(blockIdx.x) * blockDim.x + threadIdx.x; strip < strips; strip += stride) {
    const Split<Index> at = across.split(strip);
    const Index column = at.remainder * V, last = min((at.quotient + 1) * strip_rows, rows);
    Tap<Real, Index> x[V];
    for (int k = 0; k < V; ++k) x[k] = xs.tap(column + k);
    auto blended = [&](Index source_row, int k) {
      return blend_across(in + (source_row * xs.in + x[k].low), xs, x[k].weight);
    };

    // Rows are numbered through all planes, so a strip may run from one into the next.
    Real upper[V], lower[V] = {};
    for (Index row = at.quotient * strip_rows, lower_row = -1; row < last;) {
      auto [plane, row_in_plane] = ys.out.split(row);
      auto [y, past] = ys.locate(row_in_plane);
      const Index top = plane * ys.in + y, bottom = top + (y + 1 < ys.in);
      if (top == lower_row) {
        for (int k = 0; k < V; ++k) upper[k] = lower[k], lower[k] = blended(bottom, k);
      } else {
        for (int k = 0; k < V; ++k) upper[k] = blended(top, k), lower[k] = blended(bottom, k);
      }
      lower_row = bottom;

      const Index stop = min(last, (plane + 1) * ys.out.divisor);
#pragma unroll 1
      do {
        Stored result;
        for (int k = 0; k < V; ++k)
          narrow(blend(upper[k], lower[k], ys.weight(past)), result.element[k]);
        *reinterpret_cast<Stored*>(out + (row * xs.out.divisor + column)) = result;
      } while (++row < stop && (past += ys.step) < ys.scale.divisor);
    }
  }
}
