// Averages each 14 x 14 feature map of a batch, one block per map.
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

__global__ void global_average_pool(const float* __restrict__ x, float* mean, int area) {
  float sum = 0;
  for (int i = threadIdx.x; i < area; i += blockDim.x) sum += x[blockIdx.x * area + i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) mean[blockIdx.x] = sum / area;
}
