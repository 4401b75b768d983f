// Pads each plane of a [batch, planes, width] tensor by repeating its first and last elements. Like
// PyTorch's kernel before its fix, this one puts the planes on grid.y and the batch on grid.z.
__global__ void replication_pad(const float* in, float* out, int planes, int width, int pad) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  if (x >= width + 2 * pad) return;
  int plane = blockIdx.z * planes + blockIdx.y;
  out[plane * (width + 2 * pad) + x] = in[plane * width + min(max(x - pad, 0), width - 1)];
}
