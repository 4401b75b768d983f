// Writes the running sums down each column of a matrix. Each thread handles one column.
__device__ __forceinline__ void sum_column(const float* x, float* y, int rows, int columns) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int row = 0; row < rows; ++row) {
    sum += x[row * columns + column];
    y[row * columns + column] = sum;
  }
}

// y might overlap x, so each row's load must wait for the store before it.
__global__ void running_sums(const float* x, float* y, int rows, int columns) {
  sum_column(x, y, rows, columns);
}

// The fix: a promise that they do not overlap lets several loads start together.
__global__ void running_sums_restrict(const float* __restrict__ x, float* __restrict__ y, int rows,
                                      int columns) {
  sum_column(x, y, rows, columns);
}
