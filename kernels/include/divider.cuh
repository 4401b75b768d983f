// Division by a number that the host knew in advance.
// A GPU has no divide instruction: `/` costs about twenty others, and this costs three.
#pragma once
#include "intrinsics.cuh"

template <class Index>
struct Split {
  Index quotient, remainder;
};

template <class Index>
struct Divider {
  Index divisor, magic, shift;

  __device__ Split<Index> split(Index n) const {
    Index quotient = (multiply_high(n, magic) + n) >> shift;
    return {quotient, n - quotient * divisor};
  }
};
