// Finds the token with the largest logit in each row, and the lowest such token if there is a tie.
// One block handles one row.
template <int BLOCK>
__global__ void greedy_decode(const float* __restrict__ logits, int* tokens, int vocabulary) {
  __shared__ float values[BLOCK];
  __shared__ int indices[BLOCK];
  const float* row = logits + blockIdx.x * vocabulary;
  int t = threadIdx.x;
  float best = -3.4e38f;
  int best_index = 0;
  for (int i = t; i < vocabulary; i += BLOCK) {
    if (row[i] > best) {
      best = row[i];
      best_index = i;
    }
  }
  values[t] = best;
  indices[t] = best_index;
  for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (t >= stride) continue;
    float other = values[t + stride];
    if (other > values[t] || (other == values[t] && indices[t + stride] < indices[t])) {
      values[t] = other;
      indices[t] = indices[t + stride];
    }
  }
  if (t == 0) tokens[blockIdx.x] = indices[0];
}
