// Computes the cosine similarity of matching rows of two matrices, one warp per row with vector
// loads.
__device__ float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

__global__ void cosine_similarity(const float4* __restrict__ a, const float4* __restrict__ b,
                                  float* out, int rows, int dim) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float ab = 0, aa = 0, bb = 0;
  for (int i = lane; i < dim / 4; i += 32) {
    float4 p = a[row * (dim / 4) + i], q = b[row * (dim / 4) + i];
    ab += dot(p, q);
    aa += dot(p, p);
    bb += dot(q, q);
  }
  for (int step = 16; step > 0; step /= 2) {
    ab += __shfl_down_sync(~0u, ab, step);
    aa += __shfl_down_sync(~0u, aa, step);
    bb += __shfl_down_sync(~0u, bb, step);
  }
  if (lane == 0) out[row] = ab * rsqrtf(fmaxf(aa * bb, 1e-16f));
}
