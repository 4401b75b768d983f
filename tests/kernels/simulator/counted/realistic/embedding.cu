__global__ void embedding(const long long* tokens, const float* table, const float* positions,
                          float* y, int n, int length, int d) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n * d) return;
  int token = i / d, channel = i % d;
  y[i] = table[tokens[token] * d + channel] + positions[token % length * d + channel];
}
