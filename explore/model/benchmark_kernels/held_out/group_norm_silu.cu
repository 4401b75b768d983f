// Normalises each group of channels of an NCHW tensor, then applies a gain, a bias and SiLU.
// One block handles one group of one image.
__device__ float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}

__device__ float block_sum(float value) {
  __shared__ float partial[32];
  int lane = threadIdx.x % 32;
  value = warp_sum(value);
  __syncthreads();
  if (lane == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0.0f);
}

__global__ void group_norm_silu(const float* __restrict__ x, const float* __restrict__ gain,
                                const float* __restrict__ bias, float* __restrict__ out,
                                int groups, int group_size, int pixels) {
  int count = group_size * pixels;
  x += blockIdx.x * count;
  out += blockIdx.x * count;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    sum += x[i];
    squares += x[i] * x[i];
  }
  float mean = block_sum(sum) / count;
  float scale = rsqrtf(block_sum(squares) / count - mean * mean + 1e-5f);
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    int channel = blockIdx.x % groups * group_size + i / pixels;
    float y = (x[i] - mean) * scale * gain[channel] + bias[channel];
    out[i] = y / (1 + __expf(-y));
  }
}
