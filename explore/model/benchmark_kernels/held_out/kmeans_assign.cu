// Assigns each 32-dimensional point to the nearest of 128 centroids, which each block first copies
// to shared memory.
constexpr int DIM = 32;
constexpr int CLUSTERS = 128;

__global__ void kmeans_assign(const float* __restrict__ points, const float* __restrict__ centroids,
                              int* labels, int n) {
  __shared__ float centres[CLUSTERS * DIM];
  for (int j = threadIdx.x; j < CLUSTERS * DIM; j += blockDim.x) centres[j] = centroids[j];
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float point[DIM];
#pragma unroll
  for (int d = 0; d < DIM; d++) point[d] = points[d * n + i];
  float nearest = 3.0e38f;
  int label = 0;
  for (int c = 0; c < CLUSTERS; c++) {
    float distance = 0;
#pragma unroll
    for (int d = 0; d < DIM; d++) {
      float difference = point[d] - centres[c * DIM + d];
      distance += difference * difference;
    }
    if (distance < nearest) {
      nearest = distance;
      label = c;
    }
  }
  labels[i] = label;
}
