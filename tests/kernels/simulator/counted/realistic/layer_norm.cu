__global__ void layer_norm(const float* x, const float* gain, const float* bias, float* y, int d) {
  __shared__ float sums[32], squares[32], mean, scale;
  x += blockIdx.x * d;
  y += blockIdx.x * d;
  float sum = 0, square = 0;
  for (int i = threadIdx.x; i < d; i += blockDim.x) {
    sum += x[i];
    square += x[i] * x[i];
  }
  for (int step = 16; step > 0; step /= 2) {
    sum += __shfl_xor_sync(~0u, sum, step);
    square += __shfl_xor_sync(~0u, square, step);
  }
  if (threadIdx.x % 32 == 0) {
    sums[threadIdx.x / 32] = sum;
    squares[threadIdx.x / 32] = square;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int w = 1; w < blockDim.x / 32; ++w) {
      sum += sums[w];
      square += squares[w];
    }
    mean = sum / d;
    scale = rsqrtf(square / d - mean * mean + 1e-5f);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < d; i += blockDim.x) y[i] = (x[i] - mean) * scale * gain[i] + bias[i];
}
