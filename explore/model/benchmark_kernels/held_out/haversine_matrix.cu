// Computes the great-circle distance in kilometres from every origin to every destination.
// Each point is a latitude and a longitude in radians.
__global__ void haversine_matrix(const float2* __restrict__ origins,
                                 const float2* __restrict__ destinations, float* distances,
                                 int rows, int columns) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= rows || column >= columns) return;
  float2 from = origins[row], to = destinations[column];
  float north = sinf(0.5f * (to.x - from.x));
  float east = sinf(0.5f * (to.y - from.y));
  float haversine = north * north + cosf(from.x) * cosf(to.x) * east * east;
  distances[row * columns + column] = 2 * 6371.0f * asinf(sqrtf(__saturatef(haversine)));
}
