// The same promise in the wrong place. This is compiled for a lesson, and never launched.
#include "per_pixel.cu"

template <class T>
struct Pointers {
  const T* __restrict__ in;
  T* __restrict__ out;
};

template <class T, class Index, class Real = RealFor<T>>
__global__ void __launch_bounds__(1024)
    upsample_restrict_member(Pointers<T> pointers, Axis<Real, Index> ys, Axis<Real, Index> xs,
                             Index planes) {
  upsample_pixel(pointers.in, pointers.out, ys, xs, planes);
}
