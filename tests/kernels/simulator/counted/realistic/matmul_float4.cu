__global__ void matmul_float4(const float* a, const float* b, float* c, int m, int k) {
  __shared__ __align__(16) float as[8][128], bs[8][128];
  int t = threadIdx.x, row = t / 16 * 8, col = t % 16 * 8;
  float sums[8][8] = {};
  for (int step = 0; step < k; step += 8) {
    float4 v = *(const float4*)&a[(blockIdx.y * 128 + t / 2) * k + step + t % 2 * 4];
    as[t % 2 * 4][t / 2] = v.x;
    as[t % 2 * 4 + 1][t / 2] = v.y;
    as[t % 2 * 4 + 2][t / 2] = v.z;
    as[t % 2 * 4 + 3][t / 2] = v.w;
    *(float4*)&bs[t / 32][t % 32 * 4] =
        *(const float4*)&b[(step + t / 32) * m + blockIdx.x * 128 + t % 32 * 4];
    __syncthreads();
#pragma unroll
    for (int d = 0; d < 8; ++d)
      for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 8; ++j) sums[i][j] += as[d][row + i] * bs[d][col + j];
    __syncthreads();
  }
  for (int i = 0; i < 8; ++i)
    for (int j = 0; j < 8; j += 4)
      *(float4*)&c[(blockIdx.y * 128 + row + i) * m + blockIdx.x * 128 + col + j] =
          make_float4(sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]);
}
