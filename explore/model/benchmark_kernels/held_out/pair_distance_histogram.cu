// Counts the pairs of atoms at each distance in a periodic unit box, for a radial distribution
// function. Each block takes one atom and fills a private histogram.
constexpr int BINS = 512;

__global__ void pair_distance_histogram(const float* __restrict__ xyz, unsigned* histogram, int n) {
  __shared__ unsigned counts[BINS];
  for (int b = threadIdx.x; b < BINS; b += blockDim.x) counts[b] = 0;
  __syncthreads();
  int i = blockIdx.x;
  float x = xyz[i], y = xyz[n + i], z = xyz[2 * n + i];
  for (int j = i + 1 + threadIdx.x; j < n; j += blockDim.x) {
    float dx = xyz[j] - x, dy = xyz[n + j] - y, dz = xyz[2 * n + j] - z;
    dx -= rintf(dx);
    dy -= rintf(dy);
    dz -= rintf(dz);
    int b = sqrtf(dx * dx + dy * dy + dz * dz) * (2 * BINS);
    if (b < BINS) atomicAdd(&counts[b], 1u);
  }
  __syncthreads();
  for (int b = threadIdx.x; b < BINS; b += blockDim.x)
    if (counts[b]) atomicAdd(&histogram[b], counts[b]);
}
