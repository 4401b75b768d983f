// Sorts segments of 4,096 keys with a bitonic network in shared memory, one block per segment.
constexpr int LENGTH = 4096;

__global__ void segment_sort(const int* __restrict__ keys, int* sorted) {
  __shared__ int items[LENGTH];
  int first = blockIdx.x * LENGTH;
  for (int i = threadIdx.x; i < LENGTH; i += blockDim.x) items[i] = keys[first + i];
  for (int size = 2; size <= LENGTH; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < LENGTH / 2; pair += blockDim.x) {
        int low = 2 * pair - (pair & (stride - 1));
        int a = items[low], b = items[low + stride];
        bool ascending = (low & size) == 0;
        if ((a > b) == ascending) {
          items[low] = b;
          items[low + stride] = a;
        }
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < LENGTH; i += blockDim.x) sorted[first + i] = items[i];
}
