// Computes the power spectrum of each 256-sample audio frame with a Hann window and a radix-2 FFT
// in shared memory, one block per frame.
constexpr int BITS = 8;
constexpr int N = 1 << BITS;

__global__ void frame_spectrum(const float* __restrict__ audio, float* power, int hop) {
  __shared__ float re[N], im[N];
  for (int i = threadIdx.x; i < N; i += blockDim.x) {
    int j = __brev(i) >> (32 - BITS);
    re[j] = audio[blockIdx.x * hop + i] * (0.5f - 0.5f * __cosf(6.2831853f * i / N));
    im[j] = 0;
  }
  __syncthreads();
  for (int span = 1; span < N; span *= 2) {
    for (int i = threadIdx.x; i < N / 2; i += blockDim.x) {
      int k = i & (span - 1), a = 2 * i - k, b = a + span;
      float s, c;
      __sincosf(-3.14159265f * k / span, &s, &c);
      float x = c * re[b] - s * im[b], y = c * im[b] + s * re[b];
      re[b] = re[a] - x;
      im[b] = im[a] - y;
      re[a] += x;
      im[a] += y;
    }
    __syncthreads();
  }
  for (int i = threadIdx.x; i <= N / 2; i += blockDim.x)
    power[blockIdx.x * (N / 2 + 1) + i] = re[i] * re[i] + im[i] * im[i];
}
