// Applies rotary position embeddings to half-precision queries in place, one block per token.
#include <cuda_fp16.h>

__global__ void rotary_embedding(__half* query, const int* __restrict__ positions,
                                 const float* __restrict__ cos_sin, int heads, int dim) {
  int token = blockIdx.x, half_dim = dim / 2;
  const float* table = cos_sin + positions[token] * dim;
  for (int i = threadIdx.x; i < heads * half_dim; i += blockDim.x) {
    int j = i % half_dim;
    __half* head = query + (token * heads + i / half_dim) * dim;
    float c = table[j], s = table[half_dim + j];
    float x = __half2float(head[j]), y = __half2float(head[half_dim + j]);
    head[j] = __float2half(x * c - y * s);
    head[half_dim + j] = __float2half(y * c + x * s);
  }
}
