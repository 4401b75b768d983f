// The loop behind every `best` copy kernel. The output is cut into equal slices of block × grain
// elements, whatever the inputs look like, so no block is idle and none is overloaded.
#pragma once
#include "lookahead.cuh"
#include "vector.cuh"

template <class Index>
struct Slices {
  Index elements, size, count;
};

struct InOrder {
  template <class Index> __device__ Index operator()(Index turn) const { return turn; }
};

// `vector(i)` gives the V outputs from i on; `element(i)` gives one, for the tail.
// `order(turn)` names the slice for each of a block's turns.
template <class T, int V, class Index, class MakeVector, class MakeElement,
          class Ahead = NoLookahead, class Order = InOrder>
__device__ void write_slices(T* out, Slices<Index> slices, MakeVector vector, MakeElement element,
                             Ahead ahead = {}, Order order = {}) {
  auto store = [&](Index i, Vector<T, V> v) { ahead.store((Vector<T, V>*)(out + i), v); };
  const Index step = blockDim.x * V;

  // The grid-stride loop: under a cap, a block takes several slices.
  for (Index turn = blockIdx.x; turn < slices.count; turn += gridDim.x) {
    ahead.fetch(turn);
    Index begin = order(turn) * slices.size;
    Index end = begin + min(slices.size, slices.elements - begin);
    Index i = begin + threadIdx.x * V;

    // Two at a time, so that the second load is on its way before the first has arrived.
#pragma unroll 1
    for (; i + step + V <= end; i += 2 * step) {
      Vector<T, V> first = vector(i), second = vector(i + step);
      store(i, first);
      store(i + step, second);
    }
    if (i + V <= end) {
      store(i, vector(i));
      i += step;
    }
    // Less than a vector is left, and only one thread finds itself there.
#pragma unroll 1
    for (; i < end; ++i) out[i] = element(i);
  }
}
