__global__ void scan_hillis_steele(const float* x, float* y, float* totals, int n) {
  __shared__ float buffer[2][512];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, side = 0;
  buffer[0][t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int step = 1; step < blockDim.x; step *= 2) {
    buffer[1 - side][t] = t >= step ? buffer[side][t] + buffer[side][t - step] : buffer[side][t];
    side = 1 - side;
    __syncthreads();
  }
  if (i < n) y[i] = buffer[side][t];
  if (t == blockDim.x - 1) totals[blockIdx.x] = buffer[side][t];
}
