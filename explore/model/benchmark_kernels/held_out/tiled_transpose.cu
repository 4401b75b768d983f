// Transposes a matrix through a padded 32 x 32 tile in shared memory, one block per tile.
__global__ void tiled_transpose(const float* __restrict__ in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];
  int row0 = blockIdx.y * 32, column0 = blockIdx.x * 32, x = threadIdx.x;
  for (int y = threadIdx.y; y < 32; y += blockDim.y)
    if (row0 + y < rows && column0 + x < columns)
      tile[y][x] = in[(row0 + y) * columns + column0 + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += blockDim.y)
    if (column0 + y < columns && row0 + x < rows) out[(column0 + y) * rows + row0 + x] = tile[x][y];
}
