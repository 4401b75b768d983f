__global__ void binary_search(const int* sorted, const int* queries, int* places, int n, int m) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= m) return;
  int query = queries[i], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < query) low = middle + 1;
    else high = middle;
  }
  places[i] = low;
}
