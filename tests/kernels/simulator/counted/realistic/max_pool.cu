__global__ void max_pool(const float* x, float* y, int planes, int size) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, half = size / 2;
  if (i >= planes * half * half) return;
  int col = i % half, row = i / half % half, plane = i / (half * half);
  float best = -1e30f;
  for (int r = max(2 * row - 1, 0); r < min(2 * row + 2, size); ++r)
    for (int c = max(2 * col - 1, 0); c < min(2 * col + 2, size); ++c)
      best = fmaxf(best, x[(plane * size + r) * size + c]);
  y[i] = best;
}
