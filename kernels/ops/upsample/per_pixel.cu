// A thread per output pixel, looping over batch and channels. The two kernels at the bottom differ
// only in `__restrict__`.
#include "axis.cuh"

template <class T, class Index, class Real>
__device__ void upsample_pixel(const T* in, T* out, Axis<Real, Index> ys, Axis<Real, Index> xs,
                               Index planes) {
  const Index in_plane = ys.in * xs.in, out_plane = ys.out.divisor * xs.out.divisor;
  Index pixel = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (pixel >= out_plane) return;

  auto [row, column] = xs.out.split(pixel);
  Tap<Index> y = ys.tap(row), x = xs.tap(column);
  Index top = y.low * xs.in + x.low, bottom = y.has_next ? top + xs.in : top;
#pragma unroll 4
  for (Index plane = 0; plane < planes; ++plane) {
    Real upper = blend_across(in + (plane * in_plane + top), x.has_next, xs.weight(x.past));
    Real lower = blend_across(in + (plane * in_plane + bottom), x.has_next, xs.weight(x.past));
    narrow(blend(upper, lower, ys.weight(y.past)), out[plane * out_plane + pixel]);
  }
}

// `out` might overlap `in`, so each plane's loads must wait for the store before them.
template <class T, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024)
    upsample_per_pixel(const T* in, T* out, Axis<Real, Index> ys, Axis<Real, Index> xs,
                       Index planes) {
  BlockTrace trace;
  upsample_pixel(in, out, ys, xs, planes);
}

// A promise that they do not: loads may now go ahead of stores, and through the read-only path.
template <class T, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024)
    upsample_per_pixel_restrict(const T* __restrict__ in, T* __restrict__ out, Axis<Real, Index> ys,
                                Axis<Real, Index> xs, Index planes) {
  BlockTrace trace;
  upsample_pixel(in, out, ys, xs, planes);
}
