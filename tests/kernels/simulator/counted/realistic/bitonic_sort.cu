__global__ void bitonic_sort(float* x) {
  __shared__ float keys[256];
  int t = threadIdx.x;
  keys[t] = x[blockIdx.x * 256 + t];
  __syncthreads();
  for (int size = 2; size <= 256; size *= 2)
    for (int stride = size / 2; stride > 0; stride /= 2) {
      int partner = t ^ stride;
      if (partner > t && (keys[t] > keys[partner]) == ((t & size) == 0)) {
        float key = keys[t];
        keys[t] = keys[partner];
        keys[partner] = key;
      }
      __syncthreads();
    }
  x[blockIdx.x * 256 + t] = keys[t];
}
