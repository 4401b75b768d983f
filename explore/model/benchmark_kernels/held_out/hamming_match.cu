// Finds the nearest 256-bit descriptor to each query by Hamming distance, one thread per query.
__device__ int differing_bits(uint4 a, uint4 b) {
  return __popc(a.x ^ b.x) + __popc(a.y ^ b.y) + __popc(a.z ^ b.z) + __popc(a.w ^ b.w);
}

__global__ void hamming_match(const uint4* __restrict__ query_bits,
                              const uint4* __restrict__ candidate_bits, int* matches, int queries,
                              int candidates) {
  int query = blockIdx.x * blockDim.x + threadIdx.x;
  if (query >= queries) return;
  uint4 low = query_bits[2 * query], high = query_bits[2 * query + 1];
  int best = 257, best_index = 0;
  for (int j = 0; j < candidates; j++) {
    int distance = differing_bits(low, candidate_bits[2 * j]) +
                   differing_bits(high, candidate_bits[2 * j + 1]);
    if (distance < best) {
      best = distance;
      best_index = j;
    }
  }
  matches[query] = best_index;
}
