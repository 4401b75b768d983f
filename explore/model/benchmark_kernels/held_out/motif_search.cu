// Marks each position at which a 12-base motif matches a DNA sequence with at most two mismatches.
// Each warp writes its 32 results as one word.
__global__ void motif_search(const unsigned char* __restrict__ sequence,
                             const unsigned char* __restrict__ motif, unsigned* hits,
                             int motif_length, int allowed) {
  int position = blockIdx.x * blockDim.x + threadIdx.x;
  int mismatches = 0;
  for (int k = 0; k < motif_length && mismatches <= allowed; k++)
    mismatches += sequence[position + k] != motif[k];
  unsigned matched = __ballot_sync(~0u, mismatches <= allowed);
  if (threadIdx.x % 32 == 0) hits[position / 32] = matched;
}
