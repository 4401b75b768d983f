// A whole program with two common bugs, for `gridstride simulate` to find.
#include <cstdio>
#include <vector>

__global__ void reverse_blocks(int* data, int n) {
  __shared__ int tile[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x] = data[i];
  if (i < n) data[i] = tile[255 - threadIdx.x];
}

int main() {
  const int n = 1000;
  std::vector<int> host(n);
  for (int i = 0; i < n; ++i) host[i] = i;

  int* data;
  cudaMalloc(&data, n * sizeof(int));
  cudaMemcpy(data, host.data(), n * sizeof(int), cudaMemcpyHostToDevice);
  reverse_blocks<<<(n + 255) / 256, 256>>>(data, n);
  cudaMemcpy(host.data(), data, n * sizeof(int), cudaMemcpyDeviceToHost);
  printf("The first element is %d.\n", host[0]);
  cudaFree(data);
}
