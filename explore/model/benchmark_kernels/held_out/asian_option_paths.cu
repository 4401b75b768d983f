// Simulates one price path per thread by geometric Brownian motion, and writes the payoff of
// an Asian call option on that path.
__device__ float next_uniform(unsigned& state) {
  state = state * 747796405u + 2891336453u;
  unsigned word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
  return ((((word >> 22) ^ word) >> 9) + 0.5f) * (1.0f / (1 << 23));
}

__global__ void asian_option_paths(const unsigned* __restrict__ seeds, float* payoffs, float spot,
                                   float strike, float drift, float volatility, int steps,
                                   int paths) {
  int path = blockIdx.x * blockDim.x + threadIdx.x;
  if (path >= paths) return;
  unsigned state = seeds[path];
  float price = spot, total = 0;
  for (int step = 0; step < steps; step++) {
    float radius = sqrtf(-2 * logf(next_uniform(state)));
    float normal = radius * cospif(2 * next_uniform(state));
    price *= expf(drift + volatility * normal);
    total += price;
  }
  payoffs[path] = fmaxf(total / steps - strike, 0.0f);
}
