__global__ void convolve_2d(const float* x, const float* filter, float* y, int w, int h) {
  __shared__ float weights[5][5], tile[20][20];
  int tx = threadIdx.x, ty = threadIdx.y, t = ty * 16 + tx;
  if (t < 25) weights[t / 5][t % 5] = filter[t];
  for (int i = t; i < 400; i += 256) {
    int col = blockIdx.x * 16 + i % 20 - 2, row = blockIdx.y * 16 + i / 20 - 2;
    tile[i / 20][i % 20] = row >= 0 && row < h && col >= 0 && col < w ? x[row * w + col] : 0;
  }
  __syncthreads();
  int col = blockIdx.x * 16 + tx, row = blockIdx.y * 16 + ty;
  if (col >= w || row >= h) return;
  float sum = 0;
  for (int i = 0; i < 5; ++i)
    for (int j = 0; j < 5; ++j) sum += weights[i][j] * tile[ty + i][tx + j];
  y[row * w + col] = sum;
}
