__global__ void blur_rgb(const unsigned char* image, unsigned char* blurred, int w, int h) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col >= w || row >= h) return;
  for (int channel = 0; channel < 3; ++channel) {
    int sum = 0, count = 0;
    for (int r = row - 1; r <= row + 1; ++r)
      for (int c = col - 1; c <= col + 1; ++c)
        if (r >= 0 && r < h && c >= 0 && c < w) {
          sum += image[(r * w + c) * 3 + channel];
          ++count;
        }
    blurred[(row * w + col) * 3 + channel] = sum / count;
  }
}
