// Reconstructs a CT slice from a parallel-beam sinogram by back-projection. Each block first
// tabulates the sines and cosines of the angles.
constexpr int ANGLES = 360;

__global__ void back_projection(const float* __restrict__ sinogram, float* slice, int side,
                                int detectors) {
  __shared__ float sines[ANGLES], cosines[ANGLES];
  for (int a = threadIdx.x; a < ANGLES; a += blockDim.x)
    sincosf(a * (3.14159265f / ANGLES), &sines[a], &cosines[a]);
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= side * side) return;
  float x = i % side - 0.5f * side, y = i / side - 0.5f * side, sum = 0;
  for (int a = 0; a < ANGLES; a++) {
    float t = x * cosines[a] + y * sines[a] + 0.5f * detectors;
    int bin = t;
    const float* p = sinogram + a * detectors + bin;
    sum += p[0] + (t - bin) * (p[1] - p[0]);
  }
  slice[i] = sum * (3.14159265f / ANGLES);
}
