// Blurs an image with a 25 x 25 separable filter and clamped edges. Each block filters its tile
// and halo along the rows, and then along the columns.
constexpr int RADIUS = 12;
constexpr int TAPS = 2 * RADIUS + 1;

template <int BLOCK>
__global__ void __launch_bounds__(BLOCK)
    separable_blur(const float* __restrict__ image, const float* __restrict__ weights, float* out,
                   int width, int height) {
  constexpr int ROWS = BLOCK / 32;
  __shared__ float tile[ROWS + 2 * RADIUS][32 + 2 * RADIUS];
  __shared__ float blurred[ROWS + 2 * RADIUS][32];
  int left = blockIdx.x * 32, top = blockIdx.y * ROWS;
  for (int row = threadIdx.y; row < ROWS + 2 * RADIUS; row += ROWS) {
    int y = min(max(top + row - RADIUS, 0), height - 1);
    for (int column = threadIdx.x; column < 32 + 2 * RADIUS; column += 32)
      tile[row][column] = image[y * width + min(max(left + column - RADIUS, 0), width - 1)];
  }
  __syncthreads();
  for (int row = threadIdx.y; row < ROWS + 2 * RADIUS; row += ROWS) {
    float sum = 0;
    for (int k = 0; k < TAPS; k++) sum += weights[k] * tile[row][threadIdx.x + k];
    blurred[row][threadIdx.x] = sum;
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < TAPS; k++) sum += weights[k] * blurred[threadIdx.y + k][threadIdx.x];
  out[(top + threadIdx.y) * width + left + threadIdx.x] = sum;
}
