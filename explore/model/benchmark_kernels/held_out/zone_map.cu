// Finds the smallest and largest value in each row group of a 64-bit database column, one block per
// group.
__global__ void zone_map(const long long* __restrict__ column, long long* lows, long long* highs,
                         int group_rows) {
  extern __shared__ long long storage[];
  long long* low = storage;
  long long* high = storage + blockDim.x;
  const long long* group = column + (size_t)blockIdx.x * group_rows;
  int t = threadIdx.x;
  long long a = group[0], b = a;
  for (int i = t; i < group_rows; i += blockDim.x) {
    a = min(a, group[i]);
    b = max(b, group[i]);
  }
  low[t] = a;
  high[t] = b;
  for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (t < stride) {
      low[t] = min(low[t], low[t + stride]);
      high[t] = max(high[t], high[t + stride]);
    }
  }
  if (t == 0) {
    lows[blockIdx.x] = low[0];
    highs[blockIdx.x] = high[0];
  }
}
