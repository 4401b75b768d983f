__global__ void heat_2d(const double* u, double* next, int n) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < 1 || col < 1 || row >= n - 1 || col >= n - 1) return;
  int i = row * n + col;
  next[i] = u[i] + 0.2 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] - 4 * u[i]);
}
