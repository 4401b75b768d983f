// Unfolds the zero-padded 3 x 3 patches of an image into matrix columns, one thread per channel and
// pixel.
__global__ void im2col(const float* image, float* columns, int channels, int height, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= channels * height * width) return;
  int x = i % width, y = i / width % height, c = i / (width * height);
  float* out = columns + (c * 9 * height + y) * width + x;
  for (int row = y - 1; row <= y + 1; row++) {
    for (int column = x - 1; column <= x + 1; column++) {
      bool inside = row >= 0 && row < height && column >= 0 && column < width;
      *out = inside ? image[(c * height + row) * width + column] : 0.0f;
      out += height * width;
    }
  }
}
