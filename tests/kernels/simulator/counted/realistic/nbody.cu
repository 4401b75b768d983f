__global__ void nbody(const float4* bodies, float3* forces, int targets, int sources) {
  __shared__ float3 tile[128];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 self = bodies[i];
  float3 force = {0, 0, 0};
  for (int start = 0; start < sources; start += 128) {
    float4 other = bodies[start + threadIdx.x];
    tile[threadIdx.x] = make_float3(other.x, other.y, other.z);
    __syncthreads();
    for (int j = 0; j < 128; ++j) {
      float dx = tile[j].x - self.x, dy = tile[j].y - self.y, dz = tile[j].z - self.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-9f);
      float cube = inverse * inverse * inverse;
      force.x += dx * cube;
      force.y += dy * cube;
      force.z += dz * cube;
    }
    __syncthreads();
  }
  if (i < targets) forces[i] = force;
}
