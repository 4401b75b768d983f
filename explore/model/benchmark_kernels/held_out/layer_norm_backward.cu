// Computes the gradient of layer normalisation with respect to its input, one block per row.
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

__global__ void layer_norm_backward(const float* __restrict__ grad_out,
                                    const float* __restrict__ normalized,
                                    const float* __restrict__ gain,
                                    const float* __restrict__ inverse_std, float* grad_in,
                                    int width) {
  int first = blockIdx.x * width;
  float sum = 0, dot = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    float g = grad_out[first + i] * gain[i];
    sum += g;
    dot += g * normalized[first + i];
  }
  float mean = block_sum(sum) / width;
  float projection = block_sum(dot) / width;
  float scale = inverse_std[blockIdx.x];
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    float g = grad_out[first + i] * gain[i];
    grad_in[first + i] = scale * (g - mean - normalized[first + i] * projection);
  }
}
