// The output as one long line on grid.x, which has room for 2³¹ blocks: planes and batch no longer
// meet a limit, and tiny planes no longer make tiny blocks.
#include "axis.cuh"
#include "slices.cuh"

// A load for each byte would keep L1 busier than memory, so rows of bytes are `Spliced`.
template <class T, int V, class Index, bool Spliced = false>
__global__ void __launch_bounds__(1024)
    pad_flat(const T* __restrict__ in, T* __restrict__ out, Slices<Index> slices,
             Axis<Index> depth, Axis<Index> height, Axis<Index> width, Index inputs,
             Lookahead<T, Index> ahead) {
  BlockTrace trace;
  const Index out_width = width.out.divisor;

  auto element = [&](Index i) {
    auto [row, x] = width.out.split(i);
    return in[source_row(row, depth, height, width) + width.source(x)];
  };

  auto vector = [&](Index i) {
    if constexpr (Spliced) {
      // A vector holds at most some of a row's own elements, two edges, and the next row's own.
      const Index left = max(width.before, Index(0)), cropped = left - width.before;
      const Index right_end = out_width - left, own = min(width.in - cropped, right_end);
      const auto [row, x] = width.out.split(max(i - left, Index(0)));
      const Index here = source_row(row, depth, height, width) + cropped, from = here + min(x, own);
      auto is_inside = [&](Index at) { return at >= V + 3 && at + V + 3 <= inputs; };
      if (i >= left && is_inside(from)) {
        const Vector<T, V> first = load_shifted<T, V>(in + from);
        if (x + V <= own) return first;
        const Index next = source_row(row + 1, depth, height, width) + cropped;
        if (is_inside(next)) {
          Vector<T, V> rest = load_shifted<T, V>(in + (next + max(x - out_width, Index(-V))));
          rest = spliced(repeated<T, V>(in[next]), out_width - x, rest);
          rest = spliced(repeated<T, V>(in[here + own - 1]), right_end - x, rest);
          return spliced(first, own - x, rest);
        }
      }
    }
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
