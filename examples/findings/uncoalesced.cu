// Transposes a square matrix whose side is a multiple of 32.

// Neighbouring threads store to different rows of y.
__global__ void transpose_direct(const float* x, float* y, int n) {
  int column = blockIdx.x * 32 + threadIdx.x;
  for (int row = blockIdx.y * 32 + threadIdx.y; row < blockIdx.y * 32 + 32; row += 8)
    y[column * n + row] = x[row * n + column];
}

// The fix: a tile goes through shared memory, so that both arrays are accessed along their rows.
__global__ void transpose_staged(const float* x, float* y, int n) {
  __shared__ float tile[32][33];
  for (int row = threadIdx.y; row < 32; row += 8)
    tile[row][threadIdx.x] = x[(blockIdx.y * 32 + row) * n + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8)
    y[(blockIdx.x * 32 + row) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][row];
}
