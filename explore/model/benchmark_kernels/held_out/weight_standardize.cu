// Scales each convolution filter to zero mean and unit variance and applies a gain, one block per
// filter.
__device__ float warp_sum(float v) {
  for (int step = 16; step > 0; step >>= 1) v += __shfl_xor_sync(~0u, v, step);
  return v;
}

__device__ float block_sum(float v) {
  __shared__ float per_warp[32];
  int lane = threadIdx.x & 31;
  v = warp_sum(v);
  if (lane == 0) per_warp[threadIdx.x >> 5] = v;
  __syncthreads();
  v = warp_sum(lane < (blockDim.x >> 5) ? per_warp[lane] : 0.0f);
  __syncthreads();
  return v;
}

__global__ void weight_standardize(const float* __restrict__ weights,
                                   const float* __restrict__ gain, float* out, int fan_in) {
  const float* filter = weights + blockIdx.x * fan_in;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < fan_in; i += blockDim.x) sum += filter[i];
  float mean = block_sum(sum) / fan_in;
  for (int i = threadIdx.x; i < fan_in; i += blockDim.x)
    squares += (filter[i] - mean) * (filter[i] - mean);
  float scale = gain[blockIdx.x] * rsqrtf(block_sum(squares) / fan_in + 1e-5f);
  for (int i = threadIdx.x; i < fan_in; i += blockDim.x)
    out[blockIdx.x * fan_in + i] = (filter[i] - mean) * scale;
}
