#define DIMENSIONS 3
__global__ void kmeans_assign(const float* points, const float* centres, int* labels, int n, int k) {
  extern __shared__ float cached[];
  for (int i = threadIdx.x; i < k * DIMENSIONS; i += blockDim.x) cached[i] = centres[i];
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float nearest = 1e30f;
  int label = 0;
  for (int c = 0; c < k; ++c) {
    float distance = 0;
    for (int d = 0; d < DIMENSIONS; ++d) {
      float gap = points[i * DIMENSIONS + d] - cached[c * DIMENSIONS + d];
      distance += gap * gap;
    }
    if (distance < nearest) {
      nearest = distance;
      label = c;
    }
  }
  labels[i] = label;
}
