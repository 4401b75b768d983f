// Where an output position falls on one axis of the input: (step × position + offset) / scale.
// Whole numbers keep that exact at any size; a float would blur it past a few thousand pixels.
#pragma once
#include "divider.cuh"

template <class T>
using RealFor = decltype(widen(T()));

// The first of two neighbouring input positions, and the second one's share of the blend.
template <class Real, class Index>
struct Tap {
  Index low;
  Real weight;
};

template <class Real, class Index>
struct Axis {
  Divider<Index> out, scale;
  Index in, step, offset;
  Real per_scale;

  // The input position at or before an output's, and how far past it that lies, in 1 / scale.
  __device__ Split<Index> locate(Index position) const {
    Index scaled = step * position + offset;
    Index low = scale.split(max(scaled, Index(0))).quotient;
    return {low, scaled - low * scale.divisor};
  }

  __device__ Real weight(Index past) const { return Real(max(past, Index(0))) * per_scale; }

  // At the far edge this steps back and gives the second neighbour all the weight, so that
  // `low + 1` can be read without a test. An axis of length 1 gives it none.
  __device__ Tap<Real, Index> tap(Index position) const {
    auto [low, past] = locate(position);
    if (low + 1 == in) return {max(low - 1, Index(0)), Real(in > 1)};
    return {low, weight(past)};
  }
};

template <class Real>
__device__ Real blend(Real from, Real to, Real weight) {
  return from + weight * (to - from);
}

// A pixel blended with its right-hand neighbour. An input one pixel wide has none.
template <class T, class Real, class Index>
__device__ Real blend_across(const T* pixel, const Axis<Real, Index>& xs, Real weight) {
  return blend(widen(pixel[0]), widen(xs.in > 1 ? pixel[1] : T()), weight);
}

// One output from the 2 × 2 pixels at `corner`.
template <class T, class Real, class Index>
__device__ Real blend_square(const T* corner, const Axis<Real, Index>& ys,
                             const Axis<Real, Index>& xs, Real down, Real across) {
  const T* below = corner + (ys.in > 1 ? xs.in : 0);
  return blend(blend_across(corner, xs, across), blend_across(below, xs, across), down);
}
