// Adds a relative-position bias to window-attention scores and takes the softmax, one block per row
// of 144 scores.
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

__global__ void window_softmax(const float* __restrict__ scores, const float* __restrict__ bias,
                               float* out, int length, int heads) {
  extern __shared__ float row[];
  int base = blockIdx.x * length, bias_base = blockIdx.x % (heads * length) * length;
  float largest = -3.0e38f;
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    row[i] = scores[base + i] + bias[bias_base + i];
    largest = fmaxf(largest, row[i]);
  }
  largest = block_max(largest);
  float sum = 0;
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    row[i] = expf(row[i] - largest);
    sum += row[i];
  }
  sum = block_sum(sum);
  for (int i = threadIdx.x; i < length; i += blockDim.x) out[base + i] = row[i] / sum;
}
