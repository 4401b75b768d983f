// Computes the squared norm of b - ax in double precision. Each block reduces in shared memory and
// adds its sum to the result atomically.
__global__ void residual_norm(const double* b, const double* ax, double* total, int n) {
  extern __shared__ double sums[];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  double r = i < n ? b[i] - ax[i] : 0.0;
  sums[t] = r * r;
  __syncthreads();
  for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
    if (t < stride) sums[t] += sums[t + stride];
    __syncthreads();
  }
  if (t == 0) atomicAdd(total, sums[0]);
}
