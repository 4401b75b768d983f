__global__ void gather_scatter(const float* features, const int* sources, const int* slots,
                               float* messages, int edges, int d) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= edges * d) return;
  int edge = i / d, channel = i % d;
  messages[slots[edge] * d + channel] = fmaxf(features[sources[edge] * d + channel], 0);
}
