// Computes the Sobel gradient magnitude of an image, one thread per pixel, with clamped borders.
__global__ void sobel_magnitude(const float* image, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int left = max(x - 1, 0), right = min(x + 1, width - 1);
  const float* up = image + max(y - 1, 0) * width;
  const float* row = image + y * width;
  const float* down = image + min(y + 1, height - 1) * width;
  float gx = up[right] - up[left] + 2 * (row[right] - row[left]) + down[right] - down[left];
  float gy = down[left] - up[left] + 2 * (down[x] - up[x]) + down[right] - up[right];
  out[y * width + x] = sqrtf(gx * gx + gy * gy);
}
