// Computes the softened gravitational acceleration of each body in double precision. Each block
// reads the other bodies through shared memory, one tile at a time.
template <int BLOCK>
__global__ void __launch_bounds__(BLOCK)
    gravity_double(const double3* __restrict__ positions, const double* __restrict__ masses,
                   double3* accelerations, int n) {
  __shared__ double3 tile[BLOCK];
  __shared__ double tile_masses[BLOCK];
  int body = blockIdx.x * BLOCK + threadIdx.x;
  double3 own = positions[body];
  double3 sum = {0, 0, 0};
  for (int start = 0; start < n; start += BLOCK) {
    tile[threadIdx.x] = positions[start + threadIdx.x];
    tile_masses[threadIdx.x] = masses[start + threadIdx.x];
    __syncthreads();
#pragma unroll 4
    for (int j = 0; j < BLOCK; j++) {
      double dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
      double inverse = rsqrt(dx * dx + dy * dy + dz * dz + 1e-3);
      double pull = tile_masses[j] * inverse * inverse * inverse;
      sum.x += pull * dx;
      sum.y += pull * dy;
      sum.z += pull * dz;
    }
    __syncthreads();
  }
  accelerations[body] = sum;
}
