// Each block adds up 256 elements of x.

// The threads that still have work are spread over all the warps.
__global__ void sum_interleaved(const float* x, float* sums) {
  __shared__ float parts[256];
  int t = threadIdx.x;
  parts[t] = x[blockIdx.x * 256 + t];
  for (int stride = 1; stride < blockDim.x; stride *= 2) {
    __syncthreads();
    if (t % (2 * stride) == 0) parts[t] += parts[t + stride];
  }
  if (t == 0) sums[blockIdx.x] = parts[0];
}

// The fix: they are neighbours, so the other warps skip the addition.
__global__ void sum_adjacent(const float* x, float* sums) {
  __shared__ float parts[256];
  int t = threadIdx.x;
  parts[t] = x[blockIdx.x * 256 + t];
  for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (t < stride) parts[t] += parts[t + stride];
  }
  if (t == 0) sums[blockIdx.x] = parts[0];
}
