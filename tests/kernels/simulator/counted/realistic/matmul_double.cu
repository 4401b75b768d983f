__global__ void matmul_double(const double* a, const double* b, double* c, int n) {
  __shared__ double as[16][16], bs[16][17];  // The kernel multiplies a by the transpose of b.
  int tx = threadIdx.x, ty = threadIdx.y;
  double sum = 0;
  for (int t = 0; t < n; t += 16) {
    as[ty][tx] = a[(blockIdx.y * 16 + ty) * n + t + tx];
    bs[ty][tx] = b[(blockIdx.x * 16 + ty) * n + t + tx];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += as[ty][k] * bs[tx][k];
    __syncthreads();
  }
  c[(blockIdx.y * 16 + ty) * n + blockIdx.x * 16 + tx] = sum;
}
