// One thread's walk down a few columns of the output. Their taps are worked out once, and the two
// input rows that it has blended stay in registers for as long as output rows fall between them.
#pragma once
#include "axis.cuh"
#include "elements.cuh"

// `column(k)` names each of the C columns, and `store(row, pixels)` takes the results.
template <int C, class T, class Real, class Index, class Column, class Store>
__device__ void walk_strip(const T* __restrict__ in, const Axis<Real, Index>& ys,
                           const Axis<Real, Index>& xs, Index row, Index last, Column column,
                           Store store) {
  // Tested once here, and not at each pixel, so that a row's loads all leave together.
  if (xs.in == 1) {
#pragma unroll 1
    for (; row < last; ++row) {
      const auto [plane, row_in_plane] = ys.out.split(row);
      const Tap<Real, Index> y = ys.tap(row_in_plane);
      Elements<T, C> pixels;
      const Real value = blend_square(in + (plane * ys.in + y.low), ys, xs, y.weight, Real());
      for (T& each : pixels.element) narrow(value, each);
      store(row, pixels);
    }
    return;
  }

  Tap<Real, Index> x[C];
  for (int k = 0; k < C; ++k) x[k] = xs.tap(column(k));
  auto blended = [&](Index source_row, int k) {
    const T* pixel = in + (source_row * xs.in + x[k].low);
    return blend(widen(pixel[0]), widen(pixel[1]), x[k].weight);
  };

  // Rows are numbered through all planes, so a strip may run from one into the next.
  Real upper[C], lower[C] = {};
  for (Index lower_row = -1; row < last;) {
    auto [plane, row_in_plane] = ys.out.split(row);
    const Split<Index> y = ys.locate(row_in_plane);
    const Index top = plane * ys.in + y.quotient, bottom = top + (y.quotient + 1 < ys.in);
    if (top == lower_row) {
      for (int k = 0; k < C; ++k) upper[k] = lower[k], lower[k] = blended(bottom, k);
    } else {
      for (int k = 0; k < C; ++k) upper[k] = blended(top, k), lower[k] = blended(bottom, k);
    }
    lower_row = bottom;

    // On to the next input row, or to the end of the strip or plane: one test tells all three.
    Index past = y.remainder;
    const Index left = min(last, (plane + 1) * ys.out.divisor) - row;
    const Index limit = min(ys.scale.divisor, past + left * ys.step);
#pragma unroll 1
    do {
      Elements<T, C> pixels;
      for (int k = 0; k < C; ++k)
        narrow(blend(upper[k], lower[k], ys.weight(past)), pixels.element[k]);
      store(row++, pixels);
    } while ((past += ys.step) < limit);
  }
}
