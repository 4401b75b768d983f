// Multiplies a sparse matrix in CSR format by a vector, one block per row.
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

__global__ void csr_row_product(const int* __restrict__ starts, const int* __restrict__ columns,
                                const float* __restrict__ entries, const float* __restrict__ x,
                                float* y) {
  int row = blockIdx.x;
  float sum = 0;
  for (int i = starts[row] + threadIdx.x; i < starts[row + 1]; i += blockDim.x)
    sum += entries[i] * x[columns[i]];
  sum = block_sum(sum);
  if (threadIdx.x == 0) y[row] = sum;
}
