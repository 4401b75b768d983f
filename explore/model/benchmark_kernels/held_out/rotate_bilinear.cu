// Rotates an image about its centre with bilinear interpolation, and fills the corners with zeros.
__global__ void rotate_bilinear(const float* __restrict__ image, float* out, int width, int height,
                                float cosine, float sine) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
  if (x >= width) return;
  float dx = x - 0.5f * width, dy = y - 0.5f * height;
  float u = cosine * dx - sine * dy + 0.5f * width, v = sine * dx + cosine * dy + 0.5f * height;
  float value = 0;
  if (u >= 0 && v >= 0 && u < width - 1 && v < height - 1) {
    int column = u, row = v;
    float a = u - column, b = v - row;
    const float* p = image + row * width + column;
    value = (1 - b) * ((1 - a) * p[0] + a * p[1]) + b * ((1 - a) * p[width] + a * p[width + 1]);
  }
  out[y * width + x] = value;
}
