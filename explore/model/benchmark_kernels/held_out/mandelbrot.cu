// Counts the escape iterations of each pixel in a view of the Mandelbrot set.
__global__ void mandelbrot(int* iterations, int width, int height, int limit) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= width || row >= height) return;
  float cx = -2.4f + 3.6f * column / width, cy = -1.1f + 2.2f * row / height;
  float x = 0, y = 0;
  int count = 0;
  while (count < limit && x * x + y * y <= 4) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
    count++;
  }
  iterations[row * width + column] = count;
}
