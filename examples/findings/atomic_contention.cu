// Adds up n elements, where n is a multiple of the block size of 256.

// Every thread adds to the same address.
__global__ void atomic_per_thread(const float* x, float* total) {
  atomicAdd(total, x[blockIdx.x * 256 + threadIdx.x]);
}

// The fix: each block adds up its own values, and makes one atomic.
__global__ void atomic_per_block(const float* x, float* total) {
  __shared__ float parts[256];
  int t = threadIdx.x;
  parts[t] = x[blockIdx.x * 256 + t];
  for (int stride = 128; stride > 0; stride /= 2) {
    __syncthreads();
    if (t < stride) parts[t] += parts[t + stride];
  }
  if (t == 0) atomicAdd(total, parts[0]);
}
