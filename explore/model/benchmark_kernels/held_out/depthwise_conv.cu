// Applies a depthwise 5 x 5 convolution and ReLU6, one block per 14 x 14 feature map held in shared
// memory.
constexpr int SIDE = 14;
constexpr int PADDED = SIDE + 4;

__global__ void depthwise_conv(const float* __restrict__ x, const float* __restrict__ weights,
                               float* out, int channels) {
  __shared__ float plane[PADDED][PADDED];
  __shared__ float filter[25];
  int base = blockIdx.x * SIDE * SIDE;
  if (threadIdx.x < 25) filter[threadIdx.x] = weights[blockIdx.x % channels * 25 + threadIdx.x];
  for (int i = threadIdx.x; i < PADDED * PADDED; i += blockDim.x) {
    int r = i / PADDED - 2, c = i % PADDED - 2;
    bool inside = r >= 0 && r < SIDE && c >= 0 && c < SIDE;
    plane[r + 2][c + 2] = inside ? x[base + r * SIDE + c] : 0.0f;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < SIDE * SIDE; i += blockDim.x) {
    float sum = 0;
    for (int r = 0; r < 5; r++)
      for (int c = 0; c < 5; c++) sum += filter[r * 5 + c] * plane[i / SIDE + r][i % SIDE + c];
    out[base + i] = fminf(fmaxf(sum, 0.0f), 6.0f);
  }
}
