// Lists in order the anchors of each image whose score passes a threshold, and pads the list with
// -1. One block scans each image with warp ballots.
__global__ void compact_detections(const float* __restrict__ scores, int* kept, int* counts,
                                   int anchors, float threshold) {
  __shared__ int warp_counts[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, base = blockIdx.x * anchors;
  int total = 0;
  for (int start = 0; start < anchors; start += blockDim.x) {
    int i = start + threadIdx.x;
    bool pass = i < anchors && scores[base + i] > threshold;
    unsigned votes = __ballot_sync(~0u, pass);
    if (lane == 0) warp_counts[warp] = __popc(votes);
    __syncthreads();
    int prefix = lane < blockDim.x / 32 ? warp_counts[lane] : 0;
    for (int step = 1; step < 32; step *= 2) {
      int earlier = __shfl_up_sync(~0u, prefix, step);
      if (lane >= step) prefix += earlier;
    }
    int end = total + __shfl_sync(~0u, prefix, warp);
    if (pass) kept[base + end - __popc(votes >> lane)] = i;
    total += __shfl_sync(~0u, prefix, 31);
    __syncthreads();
  }
  for (int i = total + threadIdx.x; i < anchors; i += blockDim.x) kept[base + i] = -1;
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}
