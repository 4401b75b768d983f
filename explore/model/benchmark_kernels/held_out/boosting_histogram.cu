// Sums gradients and Hessians into 256 bins for each feature, as gradient-boosted trees do. One
// block builds the histogram of each feature in shared memory.
__global__ void boosting_histogram(const unsigned char* __restrict__ bins,
                                   const float2* __restrict__ gradients, float2* histograms,
                                   int rows) {
  __shared__ float first[256], second[256];
  for (int b = threadIdx.x; b < 256; b += blockDim.x) first[b] = second[b] = 0;
  __syncthreads();
  for (int row = threadIdx.x; row < rows; row += blockDim.x) {
    int b = bins[blockIdx.x * rows + row];
    float2 g = gradients[row];
    atomicAdd(&first[b], g.x);
    atomicAdd(&second[b], g.y);
  }
  __syncthreads();
  for (int b = threadIdx.x; b < 256; b += blockDim.x)
    histograms[blockIdx.x * 256 + b] = make_float2(first[b], second[b]);
}
