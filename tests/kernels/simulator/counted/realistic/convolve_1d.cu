#define RADIUS 4
__constant__ float taps[2 * RADIUS + 1];
__global__ void convolve_1d(const float* x, float* y, int n) {
  __shared__ float tile[256 + 2 * RADIUS];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  tile[t + RADIUS] = i < n ? x[i] : 0;
  if (t < RADIUS) {
    tile[t] = i >= RADIUS ? x[i - RADIUS] : 0;
    tile[t + RADIUS + 256] = i + 256 < n ? x[i + 256] : 0;
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k <= 2 * RADIUS; ++k) sum += taps[k] * tile[t + k];
  if (i < n) y[i] = sum;
}
