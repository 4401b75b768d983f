__global__ void fft_256(const float2* x, float2* y) {
  __shared__ float2 data[256];
  int t = threadIdx.x, base = blockIdx.x * 256;
  for (int i = t; i < 256; i += 128) data[__brev(i) >> 24] = x[base + i];
  __syncthreads();
  for (int span = 1; span < 256; span *= 2) {
    int position = t & (span - 1), top = 2 * (t - position) + position;
    float sine, cosine;
    __sincosf(-3.14159265f * position / span, &sine, &cosine);
    float2 a = data[top], b = data[top + span];
    float2 turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
    data[top] = make_float2(a.x + turned.x, a.y + turned.y);
    data[top + span] = make_float2(a.x - turned.x, a.y - turned.y);
    __syncthreads();
  }
  for (int i = t; i < 256; i += 128) y[base + i] = data[i];
}
