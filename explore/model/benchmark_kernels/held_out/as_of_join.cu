// Finds the latest quote at or before each trade by binary search, and returns its price, or 0 if
// there is none.
__global__ void as_of_join(const int* __restrict__ trades, const int* __restrict__ quotes,
                           const float* __restrict__ prices, float* out, int n, int m) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int time = trades[i], low = 0, high = m;
  while (low < high) {
    int middle = (low + high) / 2;
    if (quotes[middle] <= time) low = middle + 1;
    else high = middle;
  }
  out[i] = low > 0 ? prices[low - 1] : 0.0f;
}
