// Scales the channel vector at each pixel of a half-precision NCHW batch to unit length, one thread
// per pixel.
#include <cuda_fp16.h>

__global__ void pixel_norm(const __half* x, __half* out, int batch, int channels, int area) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= batch * area) return;
  int base = pixel / area * channels * area + pixel % area;
  float squares = 1e-8f;
  for (int c = 0; c < channels; c++) {
    float v = __half2float(x[base + c * area]);
    squares += v * v;
  }
  float scale = rsqrtf(squares);
  for (int c = 0; c < channels; c++)
    out[base + c * area] = __float2half(scale * __half2float(x[base + c * area]));
}
