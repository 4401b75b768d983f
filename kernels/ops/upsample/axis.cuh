// Where an output position falls on one axis of the input: (step × position + offset) / scale.
// Whole numbers keep that exact at any size; a float would blur it past a few thousand pixels.
#pragma once
#include "divider.cuh"

template <class T>
using RealFor = decltype(widen(T()));

// The input position at or before an output's, and how far past it that lies, in 1 / scale.
template <class Index>
struct Tap {
  Index low, past;
  bool has_next;
};

template <class Real, class Index>
struct Axis {
  Divider<Index> out, scale;
  Index in, step, offset;
  Real per_scale;

  __device__ Tap<Index> tap(Index position) const {
    Index scaled = step * position + offset;
    Index low = scale.split(max(scaled, Index(0))).quotient;
    return {low, scaled - low * scale.divisor, low + 1 < in};
  }

  __device__ Real weight(Index past) const { return Real(max(past, Index(0))) * per_scale; }
};

template <class Real>
__device__ Real blend(Real from, Real to, Real weight) {
  return from + weight * (to - from);
}

// A pixel blended with its right-hand neighbour, if it has one.
template <class T>
__device__ RealFor<T> blend_across(const T* pixel, bool has_next, RealFor<T> weight) {
  T left = pixel[0], right = has_next ? pixel[1] : T();
  return blend(widen(left), widen(right), has_next ? weight : 0);
}
