// Advances the heat equation by one step on a periodic cube, with a seven-point stencil in
// double precision.
__global__ void heat_step_3d(const double* __restrict__ current, double* next, double diffusion,
                             int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z;
  auto before = [n](int i) { return i == 0 ? n - 1 : i - 1; };
  auto after = [n](int i) { return i == n - 1 ? 0 : i + 1; };
  auto at = [=](int i, int j, int k) { return current[(k * n + j) * n + i]; };
  double centre = at(x, y, z);
  double around = at(before(x), y, z) + at(after(x), y, z) + at(x, before(y), z) +
                  at(x, after(y), z) + at(x, y, before(z)) + at(x, y, after(z));
  next[(z * n + y) * n + x] = centre + diffusion * (around - 6 * centre);
}
