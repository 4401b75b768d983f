// Scales each attention head of each token to unit root mean square, then applies a gain.
// One block handles one head.
#include <cuda_fp16.h>

__device__ float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}

__device__ float block_sum(float value) {
  __shared__ float partial[32];
  int lane = threadIdx.x % 32;
  value = warp_sum(value);
  __syncthreads();
  if (lane == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0.0f);
}

__global__ void head_rms_norm(const __half* __restrict__ x, const float* __restrict__ gain,
                              __half* out, int width) {
  int first = blockIdx.x * width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    float value = __half2float(x[first + i]);
    squares += value * value;
  }
  float scale = rsqrtf(block_sum(squares) / width + 1e-6f);
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    out[first + i] = __float2half(__half2float(x[first + i]) * scale * gain[i]);
}
