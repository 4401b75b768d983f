// Computes the cross-entropy loss of each row of language-model logits, one block per row.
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

__global__ void cross_entropy(const float* __restrict__ logits, const int* __restrict__ targets,
                              float* loss, int vocabulary) {
  const float* row = logits + (size_t)blockIdx.x * vocabulary;
  float largest = -3.0e38f;
  for (int i = threadIdx.x; i < vocabulary; i += blockDim.x) largest = fmaxf(largest, row[i]);
  largest = block_max(largest);
  float sum = 0;
  for (int i = threadIdx.x; i < vocabulary; i += blockDim.x) sum += __expf(row[i] - largest);
  sum = block_sum(sum);
  if (threadIdx.x == 0) loss[blockIdx.x] = logf(sum) + largest - row[targets[blockIdx.x]];
}
