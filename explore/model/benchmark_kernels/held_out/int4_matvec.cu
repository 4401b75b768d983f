// Multiplies a matrix of 4-bit weights by a half-precision vector, one warp per row. Each group
// of 128 weights has its own scale.
#include <cuda_fp16.h>

__device__ float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}

__global__ void int4_matvec(const unsigned* __restrict__ packed, const __half* __restrict__ scales,
                            const __half2* __restrict__ x, float* y, int rows, int columns) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  int words = columns / 8;
  float sum = 0;
  for (int word = lane; word < words; word += 32) {
    unsigned bits = packed[row * words + word];
    float dot = 0;
    for (int pair = 0; pair < 4; pair++, bits >>= 8) {
      float2 values = __half22float2(x[word * 4 + pair]);
      dot += (int(bits & 15) - 8) * values.x + (int((bits >> 4) & 15) - 8) * values.y;
    }
    sum += dot * __half2float(scales[(row * words + word) / 16]);
  }
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}
