// Adds each source vertex's share of its rank to the target of each edge, one thread per edge.
__global__ void pagerank_push(const int* __restrict__ sources, const int* __restrict__ targets,
                              const float* __restrict__ share, float* rank, int edges) {
  int edge = blockIdx.x * blockDim.x + threadIdx.x;
  if (edge < edges) atomicAdd(&rank[targets[edge]], 0.85f * share[sources[edge]]);
}
