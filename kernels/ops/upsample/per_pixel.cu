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
  Tap<Real, Index> y = ys.tap(row), x = xs.tap(column);
#pragma unroll 4
  for (Index plane = 0; plane < planes; ++plane) {
    const T* corner = in + (plane * in_plane + y.low * xs.in + x.low);
    narrow(blend_square(corner, ys, xs, y.weight, x.weight), out[plane * out_plane + pixel]);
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
