// Computes the inclusive prefix sum of each row. One block scans a row in chunks, and carries
// the total from each chunk to the next.
__device__ int warp_scan(int value, int lane) {
  for (int offset = 1; offset < 32; offset *= 2) {
    int below = __shfl_up_sync(~0u, value, offset);
    if (lane >= offset) value += below;
  }
  return value;
}

__global__ void running_totals(const int* __restrict__ counts, int* totals, int length) {
  __shared__ int warp_totals[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
  int first = blockIdx.x * length;
  int carry = 0;
  for (int chunk = 0; chunk < length; chunk += blockDim.x) {
    int i = chunk + threadIdx.x;
    int value = warp_scan(i < length ? counts[first + i] : 0, lane);
    if (lane == 31) warp_totals[warp] = value;
    __syncthreads();
    if (warp == 0) warp_totals[lane] = warp_scan(lane < warps ? warp_totals[lane] : 0, lane);
    __syncthreads();
    if (i < length) totals[first + i] = carry + value + (warp > 0 ? warp_totals[warp - 1] : 0);
    carry += warp_totals[warps - 1];
    __syncthreads();
  }
}
