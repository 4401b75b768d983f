// Sums each column of a half-precision gradient. A block handles 32 columns, and its warps
// share the rows.
#include <cuda_fp16.h>

template <int BLOCK>
__global__ void bias_gradient(const __half* __restrict__ gradient, float* sums, int rows,
                              int columns) {
  constexpr int WARPS = BLOCK / 32;
  __shared__ float partial[WARPS][32];
  int column = blockIdx.x * 32 + threadIdx.x;
  float sum = 0;
  for (int row = threadIdx.y; row < rows; row += WARPS)
    sum += __half2float(gradient[row * columns + column]);
  partial[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0) return;
  for (int warp = 1; warp < WARPS; warp++) sum += partial[warp][threadIdx.x];
  sums[column] = sum;
}
