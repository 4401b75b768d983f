// Computes the Gram matrix of a set of feature maps, as in a style loss, with one block per dot
// product.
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

__global__ void gram_matrix(const float* __restrict__ features, float* gram, int area) {
  const float* a = features + blockIdx.y * area;
  const float* b = features + blockIdx.x * area;
  float sum = 0;
  for (int i = threadIdx.x; i < area; i += blockDim.x) sum += a[i] * b[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) gram[blockIdx.y * gridDim.x + blockIdx.x] = sum / area;
}
