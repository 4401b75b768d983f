// An element per thread, with the plane on grid.y and the batch on grid.z. Both axes stop at
// 65,535, so a larger tensor needs several launches, each told where its part of the grid begins.
#include "axis.cuh"

template <class T, class Index>
__global__ void __launch_bounds__(1024)
    pad_per_plane(const T* in, T* out, Axis<Index> depth, Axis<Index> height, Axis<Index> width,
                  Index planes, Index first_plane, Index first_batch) {
  BlockTrace trace;
  const Index plane_rows = depth.out.divisor * height.out.divisor;
  const Index plane_size = plane_rows * width.out.divisor;

  // No loop: the grid must cover the whole plane, so it cannot be capped.
  Index point = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (point >= plane_size) return;

  Index plane = (first_batch + blockIdx.z) * planes + first_plane + blockIdx.y;
  auto [row, x] = width.out.split(point);
  Index source = source_row(plane * plane_rows + row, depth, height, width) + width.source(x);
  out[plane * plane_size + point] = in[source];
}
