// Multiplies two matrices with shared-memory tiles and 4 x 4 outputs per thread. The tile is 64
// columns wide, and its height grows with the block.
constexpr int DEPTH = 16;

template <int THREADS>
__global__ void __launch_bounds__(THREADS)
    register_tiled_gemm(const float* __restrict__ a, const float* __restrict__ b, float* c, int n,
                        int k) {
  constexpr int ROWS = THREADS / 4;
  __shared__ float a_tile[ROWS][DEPTH + 1];
  __shared__ float b_tile[DEPTH][64];
  int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
  int row0 = blockIdx.y * ROWS, column0 = blockIdx.x * 64;
  float sum[4][4] = {};
  for (int k0 = 0; k0 < k; k0 += DEPTH) {
    for (int i = threadIdx.x; i < ROWS * DEPTH; i += THREADS)
      a_tile[i / DEPTH][i % DEPTH] = a[(row0 + i / DEPTH) * k + k0 + i % DEPTH];
    for (int i = threadIdx.x; i < DEPTH * 64; i += THREADS)
      b_tile[i / 64][i % 64] = b[(k0 + i / 64) * n + column0 + i % 64];
    __syncthreads();
#pragma unroll
    for (int d = 0; d < DEPTH; d++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sum[i][j] += a_tile[ty * 4 + i][d] * b_tile[d][tx * 4 + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) c[(row0 + ty * 4 + i) * n + column0 + tx * 4 + j] = sum[i][j];
}
