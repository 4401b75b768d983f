// This transpose is slow. Edit it, and watch its
// costs change. To fix it, move each 32 × 32 tile
// through __shared__ memory.
__global__ void transpose(
    const float* in, float* out,
    int rows, int cols) {
  int col = blockIdx.x * 32 + threadIdx.x;
  int row = blockIdx.y * 32 + threadIdx.y;
  if (row < rows && col < cols) {
    float value = in[row * cols + col];
    out[col * rows + row] = value;
  }
}
