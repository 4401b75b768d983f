// Doubles n elements. The slow launch has a thread for each element of the largest input that the
// program allows, so most of its blocks exit at once. The fix is a grid that is sized for n.
__global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
