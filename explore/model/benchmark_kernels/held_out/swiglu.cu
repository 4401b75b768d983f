// Computes silu(gate) * up in half precision, two elements per thread.
#include <cuda_fp16.h>

__global__ void swiglu(const __half2* __restrict__ gate, const __half2* __restrict__ up,
                       __half2* out, int pairs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  float2 g = __half22float2(gate[i]);
  float2 u = __half22float2(up[i]);
  out[i] = __floats2half2_rn(u.x * g.x / (1 + __expf(-g.x)), u.y * g.y / (1 + __expf(-g.y)));
}
