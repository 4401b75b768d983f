// Each thread works through its range a band of columns at a time. As on the GPU, a band's taps are
// worked out once, and blended input rows are kept for as long as they are needed.
#include "halves.h"
#include "ranges.h"

constexpr i64 BAND = 1024;

// A position falls at (step × position + offset) / scale on the input's axis.
struct Axis {
  i64 out, scale, in, step, offset;

  template <class Real>
  void tap(i64 position, i64& low, i64& high, Real& weight) const {
    i64 scaled = std::max(step * position + offset, i64(0));
    low = scaled / scale, high = std::min(low + 1, in - 1);
    weight = Real(scaled % scale) / Real(scale);
  }
};

template <class T>
struct Upsample {
  Ranges ranges;
  const T* in;
  T* out;
  Axis y, x;
};

template <class T>
void upsample_band(const Upsample<T>& call, i64 begin, i64 end, i64 first, i64 columns) {
  using Real = decltype(widen(T()));
  i64 low[BAND], high[BAND], upper_row = -1, lower_row = -1;
  Real weight[BAND], blended[2][BAND], *upper = blended[0], *lower = blended[1];
  for (i64 k = 0; k < columns; ++k) call.x.tap(first + k, low[k], high[k], weight[k]);

  auto blend_row = [&](i64 row, Real* into) {
    const T* in = call.in + row * call.x.in;
#pragma omp simd
    for (i64 k = 0; k < columns; ++k)
      into[k] = widen(in[low[k]]) + weight[k] * (widen(in[high[k]]) - widen(in[low[k]]));
  };

  for_each_row(begin, end, call.x.out, [&](i64 row, i64 from, i64 to) {
    i64 top, bottom, plane_start = row / call.y.out * call.y.in;
    Real down;
    call.y.tap(row % call.y.out, top, bottom, down);
    if (plane_start + top != upper_row) {
      upper_row = plane_start + top;
      if (upper_row == lower_row) std::swap(upper, lower); else blend_row(upper_row, upper);
      blend_row(lower_row = plane_start + bottom, lower);
    }
    T* out = call.out + row * call.x.out + first;
    const i64 k_begin = std::max(from - first, i64(0)), k_end = std::min(to - first, columns);
#pragma omp simd
    for (i64 k = k_begin; k < k_end; ++k) narrow(upper[k] + down * (lower[k] - upper[k]), out[k]);
  });
}

template <class T>
void upsample(const Upsample<T>* call) {
  write_ranges(call->ranges, [=](i64 begin, i64 end) {
    for (i64 first = 0; first < call->x.out; first += BAND)
      upsample_band(*call, begin, end, first, std::min(BAND, call->x.out - first));
  });
}
