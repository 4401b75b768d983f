// Blocks share out the output, not the inputs. Each thread looks up which input its vector comes
// from, so one giant among many small tensors costs no more than equal tensors do.
#include "slices.cuh"
#include "table.cuh"

// The inputs' rows. Ragged ones are short too, end in mid-vector, and hold a vector and 3 more.
enum Rows { LONG, SHORT, RAGGED };

template <class T, int V, class Index, int Capacity, Rows rows>
__global__ void __launch_bounds__(1024)
    cat_balanced(const __grid_constant__ Table<T, Index, Capacity> table, int count, int shift,
                 T* __restrict__ out, Slices<Index> slices, Divider<Index> out_width) {
  BlockTrace trace;
  // Among narrow inputs, the lanes of a warp each want a different entry of the table.
  const Input<T, Index>* inputs = rows != LONG ? as_plain_memory(table.inputs) : table.inputs;
  auto seek = [&](Index i) { return Cursor<T, Index>(inputs, shift, out_width.split(i)); };

  auto element = [&](Index i) { return seek(i).read(count); };

  auto vector = [&](Index i) {
    Cursor<T, Index> at = seek(i);
    const T* source = at.data + at.offset;
    if constexpr (rows == RAGGED) {
      // Loads run on into an input's neighbouring rows, which its first and last do not have.
      if (i < out_width.divisor || slices.elements - i <= out_width.divisor)
        return gather_slowly<T, V>([&](int) { return at.read(count); });
      const Vector<T, V> first = load_shifted<T, V>(source);
      const Index left = at.width - at.offset;
      if (left >= V) return first;
      at.move_on(count);
      return spliced(first, left, load_shifted<T, V>(at.data - left));
    }
    if (can_load_vector<T, V>(source, at.offset, at.width - at.offset))
      return load_vector<T, V>(source);
    // The vector straddles the end of an input.
    return gather<T, V>([&](int) { return at.read(count); });
  };

  write_slices<T, V>(out, slices, vector, element);
}
