// Converts a video frame from NV12 to 8-bit RGBA, one thread per pixel.
__device__ unsigned char to_byte(float v) { return fminf(fmaxf(v + 0.5f, 0.0f), 255.0f); }

__global__ void nv12_to_rgba(const unsigned char* luma, const unsigned char* chroma, uchar4* rgba,
                             int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int pair = y / 2 * width + (x & ~1);
  float l = 1.164f * (luma[y * width + x] - 16);
  float u = chroma[pair] - 128, v = chroma[pair + 1] - 128;
  rgba[y * width + x] = make_uchar4(to_byte(l + 1.793f * v), to_byte(l - 0.213f * u - 0.533f * v),
                                    to_byte(l + 2.112f * u), 255);
}
