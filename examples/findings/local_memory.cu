// For each i, finds the median of the `width` elements from x[i] on. `width` is at most 9.
__device__ __forceinline__ float median_of(const float* x, int width) {
  float window[9];
  for (int k = 0; k < width; ++k) window[k] = x[k];
  for (int pass = 0; pass <= width / 2; ++pass)
    for (int k = 1; k < width - pass; ++k) {
      float low = fminf(window[k - 1], window[k]), high = fmaxf(window[k - 1], window[k]);
      window[k - 1] = low, window[k] = high;
    }
  return window[width / 2];
}

// The compiler does not know the loops' bounds, so `window` cannot be kept in registers.
__global__ void median_any_width(const float* x, float* y, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = median_of(x + i, width);
}

// The fix: with a constant width, the loops are unrolled and every index is a constant.
template <int WIDTH>
__global__ void median_fixed_width(const float* x, float* y, int) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = median_of(x + i, WIDTH);
}
