// Computes the mean and inverse standard deviation of each channel of an NCHW batch, one block per
// channel.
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

__global__ void batch_norm_statistics(const float* __restrict__ x, float* mean, float* inverse_std,
                                      int batch, int channels, int area) {
  int c = blockIdx.x;
  float sum = 0, squares = 0;
  for (int n = 0; n < batch; n++) {
    const float* plane = x + (n * channels + c) * area;
    for (int i = threadIdx.x; i < area; i += blockDim.x) {
      sum += plane[i];
      squares += plane[i] * plane[i];
    }
  }
  float m = block_sum(sum) / (batch * area);
  float variance = block_sum(squares) / (batch * area) - m * m;
  if (threadIdx.x == 0) {
    mean[c] = m;
    inverse_std[c] = rsqrtf(fmaxf(variance, 0.0f) + 1e-5f);
  }
}
