// Sums the discounted prices of the orders that pass a date filter, in double precision. Each
// block reduces its orders and makes one atomic addition.
template <int BLOCK>
__global__ void filtered_revenue(const int* __restrict__ days, const double* __restrict__ prices,
                                 const float* __restrict__ discounts, double* revenue,
                                 int first_day, int last_day, int n) {
  __shared__ double partial[BLOCK];
  int i = blockIdx.x * BLOCK + threadIdx.x;
  bool selected = i < n && days[i] >= first_day && days[i] <= last_day;
  partial[threadIdx.x] = selected ? prices[i] * (1.0 - discounts[i]) : 0.0;
  for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
  }
  if (threadIdx.x == 0) atomicAdd(revenue, partial[0]);
}
