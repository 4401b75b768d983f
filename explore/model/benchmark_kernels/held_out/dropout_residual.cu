// Adds a bias, applies a saved dropout mask and adds the residual, four elements per thread.
__global__ void dropout_residual(const float4* __restrict__ x, const float4* __restrict__ bias,
                                 const uchar4* __restrict__ keep,
                                 const float4* __restrict__ residual, float4* out, int rows,
                                 int width, float scale) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= rows * width / 4) return;
  float4 v = x[i], b = bias[i % (width / 4)], r = residual[i];
  uchar4 k = keep[i];
  r.x += k.x * scale * (v.x + b.x);
  r.y += k.y * scale * (v.y + b.y);
  r.z += k.z * scale * (v.z + b.z);
  r.w += k.w * scale * (v.w + b.w);
  out[i] = r;
}
