// Slices of the output that are put together in shared memory, where order and alignment cost
// nothing, and then leave as aligned vectors.
#pragma once
#include "divider.cuh"
#include "slices.cuh"

// The output is lines of equal length. `make(lines, first, last)` writes those that a slice touches.
template <class T, int V, class Index, class MakeLines>
__device__ void write_staged(T* out, Slices<Index> slices, Divider<Index> line,
                             Lookahead<T, Index> ahead, MakeLines make) {
  using Moved = Vector<T, V>;

  for (Index turn = blockIdx.x; turn < slices.count; turn += gridDim.x) {
    ahead.fetch(turn);
    const Index begin = turn * slices.size, count = min(slices.size, slices.elements - begin);
    // The first line may start before the slice, which must start on a whole vector.
    const auto [first, early] = line.split(begin);
    T* slice = shared_memory<T>() + (early + V - 1) / V * V;
    if (turn != blockIdx.x) __syncthreads();  // the last slice has left
    make(slice - early, first, line.split(begin + count - 1).quotient + 1);
    __syncthreads();

    Index i = threadIdx.x * V;
#pragma unroll 1
    for (; i + V <= count; i += blockDim.x * V)
      ahead.store((Moved*)(out + (begin + i)), *(const Moved*)(slice + i));
#pragma unroll 1
    for (; i < count; ++i) out[begin + i] = slice[i];
  }
}
