// Each thread writes 16 bytes at a time. Only the first copy of a row comes from memory: the
// blocks that write the other copies run at about the same time and find it in the cache.
#include "divider.cuh"
#include "slices.cuh"

template <class T, int V, class Index>
__global__ void __launch_bounds__(1024)
    tile_vectorized(const T* __restrict__ in, T* __restrict__ out, Slices<Index> slices,
                    Divider<Index> inner, Divider<Index> tiles, Divider<Index> row_slices,
                    Index interleaved, Lookahead<T, Index> ahead) {
  BlockTrace trace;
  auto element = [&](Index i) {
    auto [copy, column] = inner.split(i);
    return in[tiles.split(copy).quotient * inner.divisor + column];
  };

  auto vector = [&](Index i) {
    Split<Index> at = inner.split(i), of = tiles.split(at.quotient);
    Index column = at.remainder, copy = of.remainder, row = of.quotient * inner.divisor;
    if (can_load_vector<T, V>(in + (row + column), column, inner.divisor - column))
      return load_vector<T, V>(in + (row + column));
    // The vector straddles the end of a row.
    return gather<T, V>([&](int) {
      T value = in[row + column];
      if (++column == inner.divisor) column = 0, ++copy;
      if (copy == tiles.divisor) copy = 0, row += inner.divisor;
      return value;
    });
  };

  // A long row would leave the cache before its next copy began, so its copies take turns.
  auto order = [&](Index turn) {
    if (turn >= interleaved) return turn;
    auto [step, copy] = tiles.split(turn);
    auto [row, slice] = row_slices.split(step);
    return (row * tiles.divisor + copy) * row_slices.divisor + slice;
  };

  write_slices<T, V>(out, slices, vector, element, ahead, order);
}
