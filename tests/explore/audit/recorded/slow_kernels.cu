// The program whose profiles are in this folder. Most slow kernels are followed by a fixed version.
//
// The profiles were recorded on an H200 by Nsight Compute 2025.3, with `--clock-control none`. The
// `full` files used `--set full`, and stop after the first eight kernels. `full_all_label_name`
// was printed with `--print-details all --print-metric-name label-name`, and leaves out the rows
// of the unlabelled `lts__` and `l1tex__` metrics and of the PM Sampling section.
#include <cstdio>
constexpr int N = 1 << 24, SIDE = 4096;
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void good_copy(const float4* in, float4* out) { out[INDEX] = in[INDEX]; }

__global__ void strided_copy(const float* in, float* out) { out[INDEX * 8] = in[INDEX * 8]; }
__global__ void strided_copy_fixed(const float* in, float* out) { out[INDEX] = in[INDEX]; }

__global__ void naive_transpose(const float* in, float* out) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  out[x * SIDE + y] = in[y * SIDE + x];
}
template <int WIDTH> __device__ void transpose_tile(const float* in, float* out) {
  __shared__ float tile[32][WIDTH];
  for (int row = threadIdx.y; row < 32; row += 8)
    tile[row][threadIdx.x] = in[(blockIdx.y * 32 + row) * SIDE + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8)
    out[(blockIdx.x * 32 + row) * SIDE + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][row];
}
__global__ void tiled_transpose(const float* in, float* out) { transpose_tile<32>(in, out); }
__global__ void tiled_transpose_fixed(const float* in, float* out) { transpose_tile<33>(in, out); }

__device__ void iterate(const float* in, float* out, bool is_chosen) {
  float value = in[INDEX];
  if (is_chosen)
    for (int step = 0; step < 1000; ++step) value = value * value + 0.1f;
  out[INDEX] = value;
}
__global__ void divergent(const float* in, float* out) { iterate(in, out, INDEX % 8 == 0); }
__global__ void divergent_fixed(const float* in, float* out) { iterate(in, out, blockIdx.x % 8 == 0); }

__global__ void atomic_sum(const float* in, float* out) { atomicAdd(out, in[INDEX]); }
__global__ void atomic_add_each(const float* in, float* out) { atomicAdd(out + INDEX, in[INDEX]); }

__global__ void local_array(const float* in, float* out, int start) {
  float values[64];
  for (int step = 0; step < 64; ++step) values[step] = in[INDEX] + step;
  float sum = 0;
  for (int step = 0; step < 64; ++step) sum += values[(step + start) % 64];
  out[INDEX] = sum;
}

__global__ void much_shared(const float* in, float* out) {
  extern __shared__ float buffer[];
  buffer[threadIdx.x] = in[INDEX];
  __syncthreads();
  out[INDEX] = buffer[blockDim.x - 1 - threadIdx.x];
}

int main() {
  float *in, *out;
  cudaMalloc(&in, N * 4), cudaMalloc(&out, N * 4), cudaMemset(in, 0, N * 4);
  good_copy<<<N / 1024, 256>>>((float4*)in, (float4*)out);
  strided_copy<<<N / 8 / 256, 256>>>(in, out);
  strided_copy_fixed<<<N / 8 / 256, 256>>>(in, out);
  naive_transpose<<<dim3(128, 512), dim3(32, 8)>>>(in, out);
  tiled_transpose<<<dim3(128, 128), dim3(32, 8)>>>(in, out);
  tiled_transpose_fixed<<<dim3(128, 128), dim3(32, 8)>>>(in, out);
  divergent<<<8192, 256>>>(in, out);
  divergent_fixed<<<8192, 256>>>(in, out);
  atomic_sum<<<1024, 256>>>(in, out);
  atomic_add_each<<<8192, 256>>>(in, out);
  local_array<<<4096, 256>>>(in, out, 3);
  much_shared<<<16384, 64, 40000>>>(in, out);
  printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
