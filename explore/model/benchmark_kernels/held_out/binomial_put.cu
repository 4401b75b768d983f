// Prices American put options on a binomial tree of 96 steps, one block per option.
constexpr int STEPS = 96;

__global__ void binomial_put(const float* __restrict__ spots, const float* __restrict__ strikes,
                             const float* __restrict__ volatilities, float* prices, float rate) {
  __shared__ float values[2][STEPS + 1];
  float spot = spots[blockIdx.x], strike = strikes[blockIdx.x];
  float jump = volatilities[blockIdx.x] * rsqrtf(STEPS);
  float discount = expf(-rate / STEPS);
  float up_chance = (1 / discount - expf(-jump)) / (expf(jump) - expf(-jump));
  for (int node = threadIdx.x; node <= STEPS; node += blockDim.x)
    values[STEPS % 2][node] = fmaxf(strike - spot * __expf(jump * (2 * node - STEPS)), 0.0f);
  for (int step = STEPS - 1; step >= 0; step--) {
    __syncthreads();
    const float* later = values[(step + 1) % 2];
    for (int node = threadIdx.x; node <= step; node += blockDim.x) {
      float hold = discount * (up_chance * later[node + 1] + (1 - up_chance) * later[node]);
      values[step % 2][node] = fmaxf(hold, strike - spot * __expf(jump * (2 * node - step)));
    }
  }
  if (threadIdx.x == 0) prices[blockIdx.x] = values[0][0];
}
