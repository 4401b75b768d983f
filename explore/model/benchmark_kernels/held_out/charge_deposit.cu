// Scatters particle charges onto a 2D mesh with cloud-in-cell weights and atomic additions.
__global__ void charge_deposit(const float2* __restrict__ positions,
                               const float* __restrict__ charges, float* density, int n, int side) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float2 p = positions[i];
  int x = p.x, y = p.y;
  float a = p.x - x, b = p.y - y, q = charges[i];
  float* cell = density + y * side + x;
  atomicAdd(cell, q * (1 - a) * (1 - b));
  atomicAdd(cell + 1, q * a * (1 - b));
  atomicAdd(cell + side, q * (1 - a) * b);
  atomicAdd(cell + side + 1, q * a * b);
}
