// Fetching input a little before it is needed. A read that queues behind a flood of writes is slow,
// and this way no thread is waiting for it.
#pragma once
#include "intrinsics.cuh"

// Each of the kernel's turns uses `share` input elements, roughly in order.
template <class T, class Index>
struct Lookahead {
  const T* in;  // its own copy: a kernel's pointer that is prefetched loses its read-only loads
  Index share, distance, elements;

  __device__ void fetch(Index turn) const {
    const Index offset = threadIdx.x * (128 / sizeof(T));  // a line for each thread
    const i64 i = i64(turn) * share + distance + offset;
    if (offset < share && i < elements) prefetch(in + i);
  }
};
