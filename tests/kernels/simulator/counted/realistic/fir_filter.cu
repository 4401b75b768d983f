__global__ void fir_filter(const float* x, const float* taps, float* y, int n, int length) {
  extern __shared__ float memory[];
  float* weights = memory;
  float* window = memory + length;
  int start = blockIdx.x * blockDim.x;
  for (int i = threadIdx.x; i < length; i += blockDim.x) weights[i] = taps[i];
  for (int i = threadIdx.x; i < blockDim.x + length - 1; i += blockDim.x)
    window[i] = start + i < n ? x[start + i] : 0;
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < length; ++k) sum += weights[k] * window[threadIdx.x + k];
  if (start + threadIdx.x < n) y[start + threadIdx.x] = sum;
}
