struct Best { float value; int index; };
__global__ void row_argmax(const float* x, int* winners, int d) {
  __shared__ Best best[128];
  int t = threadIdx.x;
  Best mine = {-1e30f, 0};
  for (int i = t; i < d; i += blockDim.x)
    if (x[blockIdx.x * d + i] > mine.value) mine = {x[blockIdx.x * d + i], i};
  best[t] = mine;
  __syncthreads();
  for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
    if (t < stride && best[t + stride].value > best[t].value) best[t] = best[t + stride];
    __syncthreads();
  }
  if (t == 0) winners[blockIdx.x] = best[0].index;
}
