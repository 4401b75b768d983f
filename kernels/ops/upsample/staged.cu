// Rows that end in mid-sector allow only narrow stores, which fill sectors in part. So here the
// strips are written to shared memory, and the block's slice leaves from there in whole vectors.
#include "stage.cuh"
#include "strip.cuh"

constexpr int COLUMNS = 4;  // of a strip. They lie apart, so that a warp's lanes are neighbours

template <class T, int V, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024, 1)
    upsample_staged(const T* __restrict__ in, T* __restrict__ out, Slices<Index> slices,
                    Lookahead<T, Index> ahead, Axis<Real, Index> ys, Axis<Real, Index> xs,
                    Divider<Index> across, Index strip_rows) {
  BlockTrace trace;
  const Index width = xs.out.divisor;

  write_staged<T, V>(out, slices, xs.out, ahead, [&](T* rows, Index first, Index last) {
    for (Index strip = threadIdx.x;; strip += blockDim.x) {
      const Split<Index> at = across.split(strip);
      const Index top = first + at.quotient * strip_rows;
      if (top >= last) break;
      // The last columns overlap those before them, so that all threads' lie equally far apart.
      auto offset = [&](int k) { return k ? min(k * across.divisor, width - across.divisor) : 0; };
      auto column = [&](int k) { return at.remainder + offset(k); };
      T* next = rows + ((top - first) * width + at.remainder);
      auto store = [&](Index, Elements<T, COLUMNS> pixels) {
        for (int k = 0; k < COLUMNS; ++k) next[offset(k)] = pixels.element[k];
        next += width;
      };
      walk_strip<COLUMNS>(in, ys, xs, top, min(top + strip_rows, last), column, store);
    }
  });
}
