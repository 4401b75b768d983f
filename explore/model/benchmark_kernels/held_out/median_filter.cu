// Replaces each pixel of an 8-bit image with the median of its 3 x 3 neighbourhood.
__device__ int median_of_three(int a, int b, int c) { return max(min(a, b), min(max(a, b), c)); }

__global__ void median_filter(const unsigned char* __restrict__ image, unsigned char* out,
                              int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int largest_low = 0, smallest_high = 255, middles[3];
  for (int k = 0; k < 3; k++) {
    const unsigned char* row = image + min(max(y + k - 1, 0), height - 1) * width;
    int a = row[max(x - 1, 0)], b = row[x], c = row[min(x + 1, width - 1)];
    largest_low = max(largest_low, min(a, min(b, c)));
    smallest_high = min(smallest_high, max(a, max(b, c)));
    middles[k] = median_of_three(a, b, c);
  }
  int middle = median_of_three(middles[0], middles[1], middles[2]);
  out[y * width + x] = median_of_three(largest_low, middle, smallest_high);
}
