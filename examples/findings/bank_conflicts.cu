// Transposes a square matrix whose side is a multiple of 32, through a tile in shared memory.
// With rows of 32 floats, a whole column of the tile is in one bank. The fix is rows of 33.
template <int ROW_LENGTH>
__global__ void transpose(const float* x, float* y, int n) {
  __shared__ float tile[32][ROW_LENGTH];
  for (int row = threadIdx.y; row < 32; row += 8)
    tile[row][threadIdx.x] = x[(blockIdx.y * 32 + row) * n + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8)
    y[(blockIdx.x * 32 + row) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][row];
}
