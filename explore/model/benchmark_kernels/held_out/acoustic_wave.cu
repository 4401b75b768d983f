// Advances a 2D acoustic wave by one step with an eighth-order stencil. Each block loads its tile
// and a halo of four cells into shared memory.
constexpr int RADIUS = 4;
constexpr int PITCH = 32 + 2 * RADIUS;

__global__ void acoustic_wave(const float* __restrict__ current, const float* __restrict__ courant,
                              float* previous, int nx, int ny) {
  extern __shared__ float tile[];
  const float weights[] = {-205.0f / 72, 8.0f / 5, -1.0f / 5, 8.0f / 315, -1.0f / 560};
  int x0 = blockIdx.x * 32, y0 = blockIdx.y * blockDim.y;
  for (int r = threadIdx.y; r < blockDim.y + 2 * RADIUS; r += blockDim.y) {
    for (int c = threadIdx.x; c < PITCH; c += 32) {
      int x = x0 + c - RADIUS, y = y0 + r - RADIUS;
      tile[r * PITCH + c] = x >= 0 && x < nx && y >= 0 && y < ny ? current[y * nx + x] : 0.0f;
    }
  }
  __syncthreads();
  int x = x0 + threadIdx.x, y = y0 + threadIdx.y;
  if (x >= nx || y >= ny) return;
  const float* p = tile + (threadIdx.y + RADIUS) * PITCH + threadIdx.x + RADIUS;
  float laplacian = 2 * weights[0] * p[0];
#pragma unroll
  for (int k = 1; k <= RADIUS; k++)
    laplacian += weights[k] * (p[k] + p[-k] + p[k * PITCH] + p[-k * PITCH]);
  int i = y * nx + x;
  previous[i] = 2 * p[0] - previous[i] + courant[i] * courant[i] * laplacian;
}
