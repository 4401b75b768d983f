// Dilates an 8-bit image with a 21 x 21 square, as a horizontal and then a vertical maximum in a
// shared-memory tile.
constexpr int RADIUS = 10;
constexpr int PITCH = 32 + 2 * RADIUS;

__global__ void grey_dilation(const unsigned char* __restrict__ image, unsigned char* out,
                              int width, int height) {
  extern __shared__ unsigned char tile[];
  int rows = blockDim.y + 2 * RADIUS, tx = threadIdx.x, ty = threadIdx.y;
  unsigned char* across = tile + rows * PITCH;
  int x0 = blockIdx.x * 32, y0 = blockIdx.y * blockDim.y;
  for (int i = ty * 32 + tx; i < rows * PITCH; i += 32 * blockDim.y) {
    int x = min(max(x0 + i % PITCH - RADIUS, 0), width - 1);
    int y = min(max(y0 + i / PITCH - RADIUS, 0), height - 1);
    tile[i] = image[y * width + x];
  }
  __syncthreads();
  for (int r = ty; r < rows; r += blockDim.y) {
    int largest = 0;
    for (int k = 0; k <= 2 * RADIUS; k++) largest = max(largest, tile[r * PITCH + tx + k]);
    across[r * 32 + tx] = largest;
  }
  __syncthreads();
  int largest = 0;
  for (int k = 0; k <= 2 * RADIUS; k++) largest = max(largest, across[(ty + k) * 32 + tx]);
  if (x0 + tx < width && y0 + ty < height) out[(y0 + ty) * width + x0 + tx] = largest;
}
