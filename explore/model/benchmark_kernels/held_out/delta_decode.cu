// Decodes delta-encoded integer pages, one block per page, with a Hillis-Steele scan of one chunk
// at a time.
__global__ void delta_decode(const unsigned char* deltas, const int* firsts, int* out, int length) {
  extern __shared__ int scan[];
  int t = threadIdx.x, base = blockIdx.x * length;
  int carry = firsts[blockIdx.x];
  for (int start = 0; start < length; start += blockDim.x) {
    int i = start + t;
    scan[t] = i < length ? deltas[base + i] : 0;
    __syncthreads();
    for (int distance = 1; distance < blockDim.x; distance *= 2) {
      int earlier = t >= distance ? scan[t - distance] : 0;
      __syncthreads();
      scan[t] += earlier;
      __syncthreads();
    }
    if (i < length) out[base + i] = carry + scan[t];
    carry += scan[blockDim.x - 1];
    __syncthreads();
  }
}
