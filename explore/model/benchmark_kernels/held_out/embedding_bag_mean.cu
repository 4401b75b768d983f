// Averages the embedding rows that each bag lists, one block per bag.
__global__ void embedding_bag_mean(const float* __restrict__ table, const int* __restrict__ ids,
                                   float* out, int bag_size, int width) {
  const int* bag = ids + blockIdx.x * bag_size;
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    float sum = 0;
    for (int k = 0; k < bag_size; k++) sum += table[bag[k] * width + column];
    out[blockIdx.x * width + column] = sum / bag_size;
  }
}
