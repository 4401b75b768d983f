// Applies a real 63-tap filter to a complex signal. Each block stages its samples and their halo
// in shared memory.
constexpr int TAPS = 63;

template <int BLOCK>
__global__ void __launch_bounds__(BLOCK)
    complex_fir(const float2* __restrict__ signal, const float* __restrict__ coefficients,
                float2* out) {
  __shared__ float2 window[BLOCK + TAPS - 1];
  __shared__ float taps[TAPS];
  int first = blockIdx.x * BLOCK;
  for (int i = threadIdx.x; i < BLOCK + TAPS - 1; i += BLOCK) window[i] = signal[first + i];
  for (int i = threadIdx.x; i < TAPS; i += BLOCK) taps[i] = coefficients[i];
  __syncthreads();
  float2 sum = {0, 0};
  for (int k = 0; k < TAPS; k++) {
    float2 sample = window[threadIdx.x + k];
    sum.x += taps[k] * sample.x;
    sum.y += taps[k] * sample.y;
  }
  out[first + threadIdx.x] = sum;
}
