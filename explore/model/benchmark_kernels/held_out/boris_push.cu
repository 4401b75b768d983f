// Advances charged particles by one Boris step in double precision, given the electric and magnetic
// fields at each particle.
__device__ double3 plus_cross(double3 base, double scale, double3 a, double3 b) {
  return make_double3(base.x + scale * (a.y * b.z - a.z * b.y),
                      base.y + scale * (a.z * b.x - a.x * b.z),
                      base.z + scale * (a.x * b.y - a.y * b.x));
}

__global__ void boris_push(double* position, double* velocity, const double* __restrict__ electric,
                           const double* __restrict__ magnetic, int n, double dt) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  if (x >= n) return;
  int y = n + x, z = 2 * n + x;
  double h = 0.5 * dt;
  double3 e = make_double3(h * electric[x], h * electric[y], h * electric[z]);
  double3 t = make_double3(h * magnetic[x], h * magnetic[y], h * magnetic[z]);
  double3 v = make_double3(velocity[x] + e.x, velocity[y] + e.y, velocity[z] + e.z);
  double s = 2 / (1 + t.x * t.x + t.y * t.y + t.z * t.z);
  v = plus_cross(v, s, plus_cross(v, 1, v, t), t);
  v = make_double3(v.x + e.x, v.y + e.y, v.z + e.z);
  velocity[x] = v.x;
  velocity[y] = v.y;
  velocity[z] = v.z;
  position[x] += dt * v.x;
  position[y] += dt * v.y;
  position[z] += dt * v.z;
}
