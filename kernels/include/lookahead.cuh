// Fetching input a little before it is needed. A read that queues behind a flood of writes is slow,
// and this way no thread is waiting for it. Memory also loses time whenever it turns from writing
// to reading, so a kernel that mostly writes fetches in a few large bursts.
#pragma once
#include "divider.cuh"

// The kernel's turns use the input roughly in order: `burst` elements in each period.
template <class T, class Index>
struct Lookahead {
  const T* in;  // its own copy: a kernel's pointer that is prefetched loses its read-only loads
  Divider<Index> period;
  Index elements;  // 0 in a call that fetches nothing ahead
  Index burst;
  Index fetchers;  // the turns that fetch a burst, with a line for each thread
  Index lead;      // in turns

  __device__ void fetch(Index turn) const {
    if (!elements) return;
    const auto [number, phase] = period.split(turn < fetchers ? turn : turn + lead);
    if (phase >= fetchers) return;
    const Index offset = (phase * blockDim.x + threadIdx.x) * (128 / sizeof(T));
    const i64 i = i64(number) * burst + offset;
    if (offset < burst && i < elements) prefetch(in + i);
  }

  // Plain stores would push a burst out of L2 before it is used.
  template <class Stored>
  __device__ void store(Stored* place, Stored value) const {
    if (period.divisor > 1) store_streaming(place, value); else *place = value;
  }
};

struct NoLookahead {
  __device__ void fetch(i64) const {}
  template <class Stored> __device__ void store(Stored* place, Stored v) const { *place = v; }
};
