// Computes relu(x * weights + bias) with shared-memory tiles. A block produces 32 columns and
// four rows per warp, so a larger block reuses each tile of weights more.
constexpr int TILE = 32;
constexpr int ROWS_PER_THREAD = 4;

template <int BLOCK>
__global__ void __launch_bounds__(BLOCK)
    dense_relu(const float* __restrict__ x, const float* __restrict__ weights,
               const float* __restrict__ bias, float* out, int inputs, int outputs) {
  constexpr int WARPS = BLOCK / 32;
  __shared__ float x_tile[WARPS * ROWS_PER_THREAD][TILE];
  __shared__ float weight_tile[TILE][TILE];
  int column = blockIdx.x * TILE + threadIdx.x;
  int tile_row = threadIdx.y * ROWS_PER_THREAD;
  int row = blockIdx.y * WARPS * ROWS_PER_THREAD + tile_row;
  float sums[ROWS_PER_THREAD] = {};
  for (int start = 0; start < inputs; start += TILE) {
    for (int r = 0; r < ROWS_PER_THREAD; r++)
      x_tile[tile_row + r][threadIdx.x] = x[(row + r) * inputs + start + threadIdx.x];
    for (int k = threadIdx.y; k < TILE; k += WARPS)
      weight_tile[k][threadIdx.x] = weights[(start + k) * outputs + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++)
      for (int r = 0; r < ROWS_PER_THREAD; r++)
        sums[r] += x_tile[tile_row + r][k] * weight_tile[k][threadIdx.x];
    __syncthreads();
  }
  for (int r = 0; r < ROWS_PER_THREAD; r++)
    out[(row + r) * outputs + column] = fmaxf(sums[r] + bias[column], 0.0f);
}
