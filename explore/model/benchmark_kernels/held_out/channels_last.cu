// Changes a half-precision tensor from NCHW to NHWC, through 32 x 32 tiles in shared memory.
#include <cuda_fp16.h>

__global__ void channels_last(const __half* __restrict__ in, __half* out, int channels,
                              int pixels) {
  __shared__ __half tile[32][34];
  int pixel = blockIdx.x * 32, channel = blockIdx.y * 32;
  int first = blockIdx.z * channels * pixels;
  for (int row = threadIdx.y; row < 32; row += blockDim.y)
    tile[row][threadIdx.x] = in[first + (channel + row) * pixels + pixel + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += blockDim.y)
    out[first + (pixel + row) * channels + channel + threadIdx.x] = tile[threadIdx.x][row];
}
