constexpr int BM = 64, BN = 64, BK = 8, TM = 4, TN = 4;
__global__ void matmul_registers(const float* a, const float* b, float* c, int n) {
  __shared__ float as[BM * BK], bs[BK * BN];
  int row = threadIdx.x / (BN / TN), col = threadIdx.x % (BN / TN);
  a += blockIdx.y * BM * n;
  b += blockIdx.x * BN;
  c += blockIdx.y * BM * n + blockIdx.x * BN;
  float sums[TM][TN] = {}, left[TM], right[TN];
  for (int t = 0; t < n; t += BK) {
    for (int i = threadIdx.x; i < BM * BK; i += 256) as[i] = a[i / BK * n + t + i % BK];
    for (int i = threadIdx.x; i < BK * BN; i += 256) bs[i] = b[(t + i / BN) * n + i % BN];
    __syncthreads();
    for (int k = 0; k < BK; ++k) {
      for (int i = 0; i < TM; ++i) left[i] = as[(row * TM + i) * BK + k];
      for (int j = 0; j < TN; ++j) right[j] = bs[k * BN + col * TN + j];
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) sums[i][j] += left[i] * right[j];
    }
    __syncthreads();
  }
  for (int i = 0; i < TM; ++i)
    for (int j = 0; j < TN; ++j) c[(row * TM + i) * n + col * TN + j] = sums[i][j];
}
