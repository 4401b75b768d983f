// Computes generalized advantage estimates with a backward scan over time, one thread per
// environment.
__global__ void advantage_estimates(const float* __restrict__ rewards,
                                    const float* __restrict__ values,
                                    const unsigned char* __restrict__ done,
                                    float* __restrict__ advantages, int steps, int envs,
                                    float gamma, float lambda) {
  int env = blockIdx.x * blockDim.x + threadIdx.x;
  if (env >= envs) return;
  float next = values[steps * envs + env], running = 0;
  for (int t = steps - 1; t >= 0; t--) {
    int i = t * envs + env;
    float discount = done[i] ? 0.0f : gamma;
    running = rewards[i] + discount * next - values[i] + discount * lambda * running;
    advantages[i] = running;
    next = values[i];
  }
}
