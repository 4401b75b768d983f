// Advances a periodic D2Q9 lattice Boltzmann fluid by one streaming and collision step.
__global__ void lattice_boltzmann(const float* __restrict__ current, float* next, float relaxation,
                                  int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  float populations[9], density = 0, ux = 0, uy = 0;
#pragma unroll
  for (int k = 0; k < 9; k++) {
    int dx = k % 3 - 1, dy = k / 3 - 1;
    int from_x = (x - dx + width) % width, from_y = (y - dy + height) % height;
    populations[k] = current[(k * height + from_y) * width + from_x];
    density += populations[k];
    ux += dx * populations[k];
    uy += dy * populations[k];
  }
  ux /= density;
  uy /= density;
#pragma unroll
  for (int k = 0; k < 9; k++) {
    int dx = k % 3 - 1, dy = k / 3 - 1;
    float weight = (dx == 0 ? 4 : 1) * (dy == 0 ? 4 : 1) / 36.0f;
    float along = 3 * (dx * ux + dy * uy);
    float equilibrium =
        weight * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
    next[(k * height + y) * width + x] =
        populations[k] + relaxation * (equilibrium - populations[k]);
  }
}
