// Transposes a double-precision matrix with one thread per element and no shared memory.
__global__ void naive_transpose(const double* in, double* out, int n) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < n && column < n) out[column * n + row] = in[row * n + column];
}
