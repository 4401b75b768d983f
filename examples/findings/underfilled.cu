// Doubles n elements. The grid-stride loop makes any grid correct, but the slow launch has only 8
// blocks, so most SMs get nothing to do. The fix is to launch more blocks.
__global__ void twice(const float* x, float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] = 2 * x[i];
}
