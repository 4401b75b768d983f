// Applies one RMSProp step with momentum and weight decay, in place.
__global__ void rmsprop_step(float* __restrict__ weight, const float* __restrict__ gradient,
                             float* __restrict__ variance, float* __restrict__ velocity,
                             float rate, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float g = gradient[i] + 0.01f * weight[i];
  float mean_square = 0.99f * variance[i] + 0.01f * g * g;
  float step = 0.9f * velocity[i] + g / (sqrtf(mean_square) + 1e-8f);
  variance[i] = mean_square;
  velocity[i] = step;
  weight[i] -= rate * step;
}
