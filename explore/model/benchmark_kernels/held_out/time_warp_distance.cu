// Computes the dynamic time warping distance from each series to a pattern of 64 samples. Each
// thread keeps the pattern and one row of the cost matrix in registers.
constexpr int PATTERN = 64;
constexpr float UNREACHABLE = 1e30f;

template <int BLOCK>
__global__ void __launch_bounds__(BLOCK)
    time_warp_distance(const float* __restrict__ series, const float* __restrict__ pattern,
                       float* distances, int length, int count) {
  int item = blockIdx.x * BLOCK + threadIdx.x;
  if (item >= count) return;
  float samples[PATTERN], costs[PATTERN];
#pragma unroll
  for (int j = 0; j < PATTERN; j++) {
    samples[j] = pattern[j];
    costs[j] = UNREACHABLE;
  }
  for (int t = 0; t < length; t++) {
    float value = series[t * count + item];
    float diagonal = t == 0 ? 0.0f : UNREACHABLE;
    float left = UNREACHABLE;
#pragma unroll
    for (int j = 0; j < PATTERN; j++) {
      left = fabsf(value - samples[j]) + fminf(left, fminf(diagonal, costs[j]));
      diagonal = costs[j];
      costs[j] = left;
    }
  }
  distances[item] = costs[PATTERN - 1];
}
