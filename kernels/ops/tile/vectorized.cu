// Each thread writes 16 bytes at a time. Only the first copy of a row comes from memory: the
// blocks that write the other copies run at about the same time and find it in the cache.
#include "divider.cuh"
#include "slices.cuh"

template <class T, int V, class Index>
__global__ void __launch_bounds__(1024)
    tile_vectorized(const T* __restrict__ in, T* __restrict__ out, Slices<Index> slices,
                    Divider<Index> inner, Divider<Index> tiles) {
  BlockTrace trace;
  auto row_of = [&](Index copy) { return in + tiles.split(copy).quotient * inner.divisor; };

  auto element = [&](Index i) {
    auto [copy, column] = inner.split(i);
    return row_of(copy)[column];
  };

  auto vector = [&](Index i) {
    auto [copy, column] = inner.split(i);
    const T* source = row_of(copy) + column;
    if (can_load_vector<T, V>(source, column, inner.divisor - column))
      return load_vector<T, V>(source);
    // The vector straddles the end of a row.
    return gather<T, V>([&](int k) { return element(i + k); });
  };

  write_slices<T, V>(out, slices, vector, element);
}
