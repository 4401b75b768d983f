// Picks the 4 experts with the largest of 64 router logits for each token, one warp per token.
constexpr int EXPERTS = 64;
constexpr int TOP_K = 4;

__global__ void expert_top_k(const float* __restrict__ logits, int* experts, float* scores,
                             int tokens) {
  int token = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (token >= tokens) return;
  float low = logits[token * EXPERTS + lane];
  float high = logits[token * EXPERTS + lane + 32];
  for (int rank = 0; rank < TOP_K; rank++) {
    float best = fmaxf(low, high);
    int expert = low >= high ? lane : lane + 32;
    for (int offset = 16; offset > 0; offset /= 2) {
      float other = __shfl_xor_sync(~0u, best, offset);
      int other_expert = __shfl_xor_sync(~0u, expert, offset);
      if (other > best || (other == best && other_expert < expert)) {
        best = other;
        expert = other_expert;
      }
    }
    if (expert == lane) low = -3.4e38f;
    if (expert == lane + 32) high = -3.4e38f;
    if (lane == 0) {
      experts[token * TOP_K + rank] = expert;
      scores[token * TOP_K + rank] = best;
    }
  }
}
