constexpr int HEAD = 16, KEYS = 32;
__global__ void attention(const float* q, const float* k, const float* v, float* y, int length) {
  __shared__ float keys[KEYS][HEAD], values[KEYS][HEAD];
  int base = blockIdx.y * length * HEAD, row = blockIdx.x * blockDim.x + threadIdx.x;
  float query[HEAD], out[HEAD] = {}, peak = -1e30f, total = 0;
  for (int d = 0; d < HEAD; ++d) query[d] = q[base + row * HEAD + d];
  for (int start = 0; start < length; start += KEYS) {
    for (int i = threadIdx.x; i < KEYS * HEAD; i += blockDim.x) {
      keys[i / HEAD][i % HEAD] = k[base + start * HEAD + i];
      values[i / HEAD][i % HEAD] = v[base + start * HEAD + i];
    }
    __syncthreads();
    for (int j = 0; j < KEYS; ++j) {
      float score = 0;
      for (int d = 0; d < HEAD; ++d) score += query[d] * keys[j][d];
      float next = fmaxf(peak, score), fade = __expf(peak - next), weight = __expf(score - next);
      for (int d = 0; d < HEAD; ++d) out[d] = out[d] * fade + weight * values[j][d];
      total = total * fade + weight;
      peak = next;
    }
    __syncthreads();
  }
  for (int d = 0; d < HEAD; ++d) y[base + row * HEAD + d] = out[d] / total;
}
