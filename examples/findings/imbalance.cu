// Takes the square roots of segments that lie end to end. The first segment is much longer than the
// rest.
__device__ int segment_start(int segment, int first_length, int length) {
  return segment == 0 ? 0 : first_length + (segment - 1) * length;
}

// One block does each segment.
__global__ void block_per_segment(const float* x, float* y, int first_length, int length) {
  int start = segment_start(blockIdx.x, first_length, length);
  int end = segment_start(blockIdx.x + 1, first_length, length);
  for (int i = start + threadIdx.x; i < end; i += blockDim.x) y[i] = sqrtf(x[i]);
}

// The fix: the long segment is split into pieces, each as long as one of the other segments.
__global__ void block_per_piece(const float* x, float* y, int first_length, int length) {
  int start = blockIdx.x * length;
  for (int i = start + threadIdx.x; i < start + length; i += blockDim.x) y[i] = sqrtf(x[i]);
}
