// Multiplies many pairs of 6 x 6 double-precision matrices, one block per pair.
constexpr int ORDER = 6;
constexpr int ELEMENTS = ORDER * ORDER;

__global__ void batched_small_matmul(const double* __restrict__ a, const double* __restrict__ b,
                                     double* c) {
  __shared__ double left[ELEMENTS], right[ELEMENTS];
  int first = blockIdx.x * ELEMENTS;
  for (int i = threadIdx.x; i < ELEMENTS; i += blockDim.x) {
    left[i] = a[first + i];
    right[i] = b[first + i];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < ELEMENTS; i += blockDim.x) {
    double sum = 0;
    for (int k = 0; k < ORDER; k++)
      sum += left[i / ORDER * ORDER + k] * right[k * ORDER + i % ORDER];
    c[first + i] = sum;
  }
}
