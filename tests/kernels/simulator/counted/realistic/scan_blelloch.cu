__global__ void scan_blelloch(const int* x, int* y, int length) {
  extern __shared__ int tree[];
  int t = threadIdx.x, base = blockIdx.x * length, step = 1;
  tree[2 * t] = x[base + 2 * t];
  tree[2 * t + 1] = x[base + 2 * t + 1];
  for (int active = length / 2; active > 0; active /= 2, step *= 2) {
    __syncthreads();
    if (t < active) tree[step * (2 * t + 2) - 1] += tree[step * (2 * t + 1) - 1];
  }
  if (t == 0) tree[length - 1] = 0;
  for (int active = 1; active < length; active *= 2) {
    step /= 2;
    __syncthreads();
    if (t < active) {
      int left = step * (2 * t + 1) - 1, right = step * (2 * t + 2) - 1, carried = tree[left];
      tree[left] = tree[right];
      tree[right] += carried;
    }
  }
  __syncthreads();
  y[base + 2 * t] = tree[2 * t];
  y[base + 2 * t + 1] = tree[2 * t + 1];
}
