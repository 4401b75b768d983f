// Converts interleaved 8-bit RGB images to normalised half-precision planes.
#include <cuda_fp16.h>

__global__ void images_to_planar(const unsigned char* __restrict__ rgb,
                                 const float* __restrict__ mean, const float* __restrict__ scale,
                                 __half* __restrict__ planes, int pixels) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x, image = blockIdx.y;
  if (pixel >= pixels) return;
  for (int channel = 0; channel < 3; channel++) {
    float value = rgb[(image * pixels + pixel) * 3 + channel] * (1.0f / 255);
    planes[(image * 3 + channel) * pixels + pixel] =
        __float2half((value - mean[channel]) * scale[channel]);
  }
}
