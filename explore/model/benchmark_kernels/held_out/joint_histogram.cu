// Counts pairs of intensities from two 8-bit images in 64 x 64 bins, as mutual information needs.
// Each block fills a private histogram and then adds it to the result.
constexpr int BINS = 64;
constexpr int PIXELS_PER_THREAD = 16;

__global__ void joint_histogram(const unsigned char* __restrict__ reference,
                                const unsigned char* __restrict__ moving, unsigned* histogram,
                                int n) {
  __shared__ unsigned counts[BINS * BINS];
  for (int bin = threadIdx.x; bin < BINS * BINS; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  for (int k = 0; k < PIXELS_PER_THREAD; k++) {
    int i = (blockIdx.x * PIXELS_PER_THREAD + k) * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&counts[reference[i] / 4 * BINS + moving[i] / 4], 1u);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS * BINS; bin += blockDim.x)
    if (counts[bin] > 0) atomicAdd(&histogram[bin], counts[bin]);
}
