__global__ void stencil_3d(const float* u, float* v, int n, int depth) {
  __shared__ float plane[10][34];
  int tx = threadIdx.x + 1, ty = threadIdx.y + 1, pitch = n + 2, slice = pitch * pitch;
  int i = (blockIdx.y * 8 + ty) * pitch + blockIdx.x * 32 + tx + slice;
  float below = u[i - slice], here = u[i];
  for (int z = 0; z < depth; ++z, i += slice) {
    float above = u[i + slice];
    __syncthreads();
    plane[ty][tx] = here;
    if (tx == 1) plane[ty][0] = u[i - 1];
    if (tx == 32) plane[ty][33] = u[i + 1];
    if (ty == 1) plane[0][tx] = u[i - pitch];
    if (ty == 8) plane[9][tx] = u[i + pitch];
    __syncthreads();
    v[i] = below + above + plane[ty][tx - 1] + plane[ty][tx + 1] + plane[ty - 1][tx] +
           plane[ty + 1][tx] - 6 * here;
    below = here;
    here = above;
  }
}
