// Blocks share out the output, not the inputs. Each thread looks up which input its vector comes
// from, so one giant among many small tensors costs no more than equal tensors do.
#include "slices.cuh"
#include "table.cuh"

template <class T, int V, class Index, int Capacity, bool Narrow>
__global__ void __launch_bounds__(1024)
    cat_balanced(const __grid_constant__ Table<T, Index, Capacity> table, int count, int shift,
                 T* __restrict__ out, Slices<Index> slices, Divider<Index> out_width) {
  BlockTrace trace;
  // Among narrow inputs, the lanes of a warp each want a different entry of the table.
  const Input<T, Index>* inputs = Narrow ? as_plain_memory(table.inputs) : table.inputs;
  auto seek = [&](Index i) { return Cursor<T, Index>(inputs, shift, out_width.split(i)); };

  auto element = [&](Index i) { return seek(i).read(count); };

  auto vector = [&](Index i) {
    Cursor<T, Index> at = seek(i);
    const T* source = at.data + at.offset;
    if (can_load_vector<T, V>(source, at.offset, at.width - at.offset))
      return load_vector<T, V>(source);
    // The vector straddles the end of an input.
    return gather<T, V>([&](int) { return at.read(count); });
  };

  write_slices<T, V>(out, slices, vector, element);
}
