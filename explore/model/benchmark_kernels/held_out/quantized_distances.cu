// Computes the distance from a query to each product-quantised vector, by adding 32 entries of
// a lookup table that each block copies to shared memory.
constexpr int SUBSPACES = 32;
constexpr int CENTROIDS = 256;

__global__ void quantized_distances(const uint4* __restrict__ codes,
                                    const float* __restrict__ table, float* distances, int n) {
  __shared__ float cached[SUBSPACES * CENTROIDS];
  for (int i = threadIdx.x; i < SUBSPACES * CENTROIDS; i += blockDim.x) cached[i] = table[i];
  __syncthreads();
  int item = blockIdx.x * blockDim.x + threadIdx.x;
  if (item >= n) return;
  uint4 low = codes[2 * item], high = codes[2 * item + 1];
  unsigned words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  float sum = 0;
#pragma unroll
  for (int s = 0; s < SUBSPACES; s++)
    sum += cached[s * CENTROIDS + ((words[s / 4] >> (s % 4 * 8)) & 255)];
  distances[item] = sum;
}
