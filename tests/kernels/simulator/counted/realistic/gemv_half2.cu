#include <cuda_fp16.h>
__global__ void gemv_half2(const __half2* matrix, const __half2* x, __half* y, int pairs) {
  extern __shared__ __half2 vector[];
  int lane = threadIdx.x, row = blockIdx.x * blockDim.y + threadIdx.y;
  for (int i = threadIdx.y * 32 + lane; i < pairs; i += 32 * blockDim.y) vector[i] = x[i];
  __syncthreads();
  float sum = 0;
  for (int i = lane * 4; i < pairs; i += 128)
    for (int j = 0; j < 4; ++j) {
      float2 product = __half22float2(__hmul2(matrix[row * pairs + i + j], vector[i + j]));
      sum += product.x + product.y;
    }
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) y[row] = __float2half(sum);
}
