// One padded axis. A tensor padded in fewer than three has axes of length 1 in front.
#pragma once
#include "divider.cuh"

template <class Index>
struct Axis {
  Divider<Index> out;
  Index in, before;

  // Positions in the padding repeat the nearest edge.
  __device__ Index source(Index position) const {
    return max(min(position - before, in - 1), Index(0));
  }
};

// Where the input row behind an output row starts. Rows are numbered through all planes.
template <class Index>
__device__ Index source_row(Index row, Axis<Index> depth, Axis<Index> height, Axis<Index> width) {
  auto [sheet, y] = height.out.split(row);
  auto [plane, z] = depth.out.split(sheet);
  return ((plane * depth.in + depth.source(z)) * height.in + height.source(y)) * width.in;
}
