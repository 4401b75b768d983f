// Quantizes half-precision activations to int8 with one scale per token, one block per token.
#include <cuda_fp16.h>

__device__ float warp_max(float v) {
  for (int step = 16; step > 0; step >>= 1) v = fmaxf(v, __shfl_xor_sync(~0u, v, step));
  return v;
}

__device__ float block_max(float v) {
  __shared__ float per_warp[32];
  int lane = threadIdx.x & 31;
  v = warp_max(v);
  if (lane == 0) per_warp[threadIdx.x >> 5] = v;
  __syncthreads();
  v = warp_max(lane < (blockDim.x >> 5) ? per_warp[lane] : -3.0e38f);
  __syncthreads();
  return v;
}

__global__ void token_quantize(const __half* __restrict__ x, signed char* out, float* scales,
                               int width) {
  int base = blockIdx.x * width;
  float largest = 1e-8f;
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    largest = fmaxf(largest, fabsf(__half2float(x[base + i])));
  largest = block_max(largest);
  if (threadIdx.x == 0) scales[blockIdx.x] = largest / 127;
  float factor = 127 / largest;
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    out[base + i] = __float2int_rn(__half2float(x[base + i]) * factor);
}
