// Computes the scaled dot product of one query with every cached key. One block handles one head,
// and each warp takes one key at a time.
#include <cuda_fp16.h>

constexpr int HEAD_PAIRS = 64;

__device__ float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}

__global__ void decode_attention_scores(const __half2* __restrict__ query,
                                        const __half2* __restrict__ cache,
                                        float* __restrict__ scores, int keys) {
  int head = blockIdx.x, lane = threadIdx.x % 32;
  float2 q_low = __half22float2(query[head * HEAD_PAIRS + lane]);
  float2 q_high = __half22float2(query[head * HEAD_PAIRS + lane + 32]);
  for (int key = threadIdx.x / 32; key < keys; key += blockDim.x / 32) {
    const __half2* row = cache + (head * keys + key) * HEAD_PAIRS;
    float2 low = __half22float2(row[lane]);
    float2 high = __half22float2(row[lane + 32]);
    float dot = q_low.x * low.x + q_low.y * low.y + q_high.x * high.x + q_high.y * high.y;
    dot = warp_sum(dot);
    if (lane == 0) scores[head * keys + key] = dot * rsqrtf(2.0f * HEAD_PAIRS);
  }
}
