// Gathers the feature rows of sampled graph nodes, one block per row.
__global__ void feature_gather(const float* __restrict__ features, const int* __restrict__ ids,
                               float* out, int dim) {
  const float* source = features + (size_t)ids[blockIdx.x] * dim;
  float* target = out + (size_t)blockIdx.x * dim;
  for (int i = threadIdx.x; i < dim; i += blockDim.x) target[i] = source[i];
}
