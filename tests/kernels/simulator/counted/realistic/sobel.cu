__global__ void sobel(const uchar4* image, unsigned char* edges, int w, int h) {
  __shared__ unsigned char gray[10][34];
  for (int r = threadIdx.y; r < 10; r += blockDim.y)
    for (int c = threadIdx.x; c < 34; c += blockDim.x) {
      int row = min(max((int)blockIdx.y * 8 + r - 1, 0), h - 1);
      int col = min(max((int)blockIdx.x * 32 + c - 1, 0), w - 1);
      uchar4 pixel = image[row * w + col];
      gray[r][c] = 0.299f * pixel.x + 0.587f * pixel.y + 0.114f * pixel.z;
    }
  __syncthreads();
  int x = threadIdx.x + 1, y = threadIdx.y + 1;
  int gx = gray[y - 1][x + 1] + 2 * gray[y][x + 1] + gray[y + 1][x + 1] - gray[y - 1][x - 1] -
           2 * gray[y][x - 1] - gray[y + 1][x - 1];
  int gy = gray[y + 1][x - 1] + 2 * gray[y + 1][x] + gray[y + 1][x + 1] - gray[y - 1][x - 1] -
           2 * gray[y - 1][x] - gray[y - 1][x + 1];
  int row = blockIdx.y * 8 + threadIdx.y, col = blockIdx.x * 32 + threadIdx.x;
  if (row < h && col < w) edges[row * w + col] = min(abs(gx) + abs(gy), 255);
}
