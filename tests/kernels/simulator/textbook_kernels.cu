// Textbook kernels, in slow and in good forms. Each paragraph compiles alone, with `I` defined as
// the thread's index in the grid. A line that should get a finding ends with the finding's kind.

__global__ void vector_add(const float* a, const float* b, float* c, int n) {
  if (I < n) c[I] = a[I] + b[I];
}

__global__ void vector_add_loop(const float* a, const float* b, float* c, int n) {
  for (int i = I; i < n; i += gridDim.x * blockDim.x) c[i] = a[i] + b[i];
}

__global__ void vector_add_chunks(const float* a, const float* b, float* c, int n) {
  int chunk = n / (gridDim.x * blockDim.x);
  for (int i = I * chunk; i < (I + 1) * chunk; ++i)
    c[i] = a[i] + b[i];  // uncoalesced
}

__global__ void reverse(const float* a, float* c, int n) {
  if (I < n) c[I] = a[n - 1 - I];
}

__global__ void relu(const float* a, float* c, int n) {
  if (I >= n) return;
  if (a[I] > 0) c[I] = a[I];
  else c[I] = 0;
}

__global__ void grayscale(const unsigned char* rgb, unsigned char* gray, int n) {
  if (I < n) gray[I] = 0.21f * rgb[3 * I] + 0.72f * rgb[3 * I + 1] + 0.07f * rgb[3 * I + 2];
}

__global__ void move_structs(float* data, int n) {
  struct Particle { float x, y, z, vx, vy, vz; }* p = (Particle*)data;
  p[I].x += p[I].vx;  // uncoalesced
  p[I].y += p[I].vy;
  p[I].z += p[I].vz;
}

__global__ void move_arrays(float* data, int n) {
  for (int axis = 0; axis < 3; ++axis) data[axis * n + I] += data[(axis + 3) * n + I];
}

__global__ void gather(const float* a, const int* index, float* c, int n) {
  c[I] = a[index[I]];  // uncoalesced
}

__global__ void hashed_gather(const float* a, float* c, int n) {
  c[I] = a[(I * 2654435761u >> 4) % n];  // uncoalesced
}

__global__ void matrix_add(const float* a, const float* b, float* c, int n) {
  int i = (blockIdx.y * blockDim.y + threadIdx.y) * n + I;
  c[i] = a[i] + b[i];  // uncoalesced
}

__global__ void matrix_add_swapped(const float* a, const float* b, float* c, int n) {
  int i = I * n + blockIdx.y * blockDim.y + threadIdx.y;
  c[i] = a[i] + b[i];  // uncoalesced
}

__global__ void transpose(const float* a, float* c, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  c[I * n + row] = a[row * n + I];  // uncoalesced
}

__global__ void transpose_tile16(const float* a, float* c, int n) {
  __shared__ float tile[16][17];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = a[(blockIdx.y * 16 + y) * n + blockIdx.x * 16 + x];
  __syncthreads();
  c[(blockIdx.x * 16 + y) * n + blockIdx.y * 16 + x] = tile[x][y];
}

__global__ void matmul(const float* a, const float* b, float* c, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + I];
  c[row * n + I] = sum;
}

__global__ void matmul_swapped(const float* a, const float* b, float* c, int n) {
  int column = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[I * n + k] * b[k * n + column];  // uncoalesced
  c[I * n + column] = sum;
}

__global__ void matmul_b_transposed(const float* a, const float* b, float* c, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[I * n + k];  // uncoalesced
  c[row * n + I] = sum;
}

__global__ void matmul_tiled(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + I];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + I] = sum;
}

__global__ void row_sums_by_thread(const float* a, float* c, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[I * n + k];  // uncoalesced
  c[I] = sum;
}

__global__ void row_sums_by_warp(const float* a, float* c, int n) {
  int row = I / 32, lane = I % 32;
  float sum = 0;
  for (int k = lane; k < n; k += 32) sum += a[row * n + k];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (lane == 0) c[row] = sum;
}

__global__ void sum_strided(const float* a, float* c, int n) {
  __shared__ float part[1024];
  part[threadIdx.x] = a[I];
  for (int s = 1; s < blockDim.x; s *= 2) {
    __syncthreads();
    int j = 2 * s * threadIdx.x;
    if (j < blockDim.x) part[j] += part[j + s];  // bank_conflicts
  }
  if (threadIdx.x == 0) c[blockIdx.x] = part[0];
}

__global__ void sum_halving(const float* a, float* c, int n) {
  __shared__ float part[1024];
  part[threadIdx.x] = a[I];
  for (int s = blockDim.x / 2; s; s /= 2) {
    __syncthreads();
    if (threadIdx.x < s) part[threadIdx.x] += part[threadIdx.x + s];
  }
  if (threadIdx.x == 0) c[blockIdx.x] = part[0];
}

__global__ void sum_atomic_per_warp(const float* a, float* c, int n) {
  float sum = a[I];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) atomicAdd(c, sum);  // atomic_contention
}

__global__ void sum_shared_atomic(const float* a, float* c, int n) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, a[I]);  // atomic_contention
  __syncthreads();
  if (threadIdx.x == 0) c[blockIdx.x] = total;
}

__global__ void sum_shared_atomic_per_warp(const float* a, float* c, int n) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  float sum = a[I];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, sum);
  __syncthreads();
  if (threadIdx.x == 0) c[blockIdx.x] = total;
}

template <int BINS, int COPIES>
__global__ void weighted_bins(const int* values, const float* a, float* c, int n) {
  __shared__ float sums[BINS * COPIES];
  if (threadIdx.x < BINS * COPIES) sums[threadIdx.x] = 0;
  __syncthreads();
  for (int i = I; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&sums[values[i] % BINS * COPIES + threadIdx.x % COPIES], a[i]);  // atomic_contention
  __syncthreads();
  if (threadIdx.x < BINS * COPIES) c[I] = sums[threadIdx.x];
}

template <bool BY_THREAD>
__global__ void private_counts(const int* values, float* c, int n) {
  __shared__ int counts[256 * 8];
  auto at = [](int bin) { return BY_THREAD ? threadIdx.x * 8 + bin : bin * 256 + threadIdx.x; };
  for (int bin = 0; bin < 8; ++bin) counts[at(bin)] = values[I] + bin;
  for (int k = 0; k < 64; ++k) counts[at((k * 3 + values[I]) % 8)] += k;  // bank_conflicts
  c[I] = counts[at(n % 7)];
}

__global__ void local_counts(const int* values, float* c, int n) {
  int counts[8];
  for (int bin = 0; bin < 8; ++bin) counts[bin] = values[I] + bin;
  for (int k = 0; k < 64; ++k) counts[(k * 3 + values[I]) % 8] += k;  // local_memory
  c[I] = counts[n % 7];
}

template <int BLOCKS>
__global__ void __launch_bounds__(256, BLOCKS) many_values(const float* a, float* c, int n) {
  float v[48], sum = 0;
  for (int k = 0; k < 48; ++k) v[k] = a[I] + k;
#pragma unroll 1
  for (int step = 0; step < 16; ++step)
    for (int k = 0; k < 48; ++k) v[k] = v[k] * 0.5f + v[(k + 1) % 48] * 0.25f;
  for (int k = 0; k < 48; ++k) sum += v[k];
  c[I] = sum;
}

__global__ void sum_shuffles(const float* a, float* c, int n) {
  __shared__ float part[32];
  float sum = a[I];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  sum = threadIdx.x < blockDim.x / 32 ? part[threadIdx.x] : 0;
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x == 0) c[blockIdx.x] = sum;
}

__global__ void scan_kogge_stone(const float* a, float* c, int n) {
  __shared__ float part[256];
  int t = threadIdx.x;
  part[t] = a[I];
  for (int s = 1; s < 256; s *= 2) {
    __syncthreads();
    float earlier = t >= s ? part[t - s] : 0;
    __syncthreads();
    part[t] += earlier;
  }
  c[I] = part[t];
}

template <int PAD>
__global__ void scan_brent_kung(const float* a, float* c, int n) {
  __shared__ float part[1024 + 32];
  auto at = [](int i) { return i + PAD * (i / 32); };
  int t = threadIdx.x, start = blockIdx.x * 1024;
  part[at(t)] = a[start + t], part[at(t + 512)] = a[start + t + 512];
  for (int s = 1; s <= 512; s *= 2) {
    __syncthreads();
    int j = 2 * s * (t + 1) - 1;
    if (j < 1024) part[at(j)] += part[at(j - s)];
  }
  for (int s = 256; s; s /= 2) {
    __syncthreads();
    int j = 2 * s * (t + 1) - 1;
    if (j + s < 1024) part[at(j + s)] += part[at(j)];  // bank_conflicts
  }
  __syncthreads();
  c[start + t] = part[at(t)], c[start + t + 512] = part[at(t + 512)];
}

__global__ void histogram(const int* values, int* bins, int n) {
  for (int i = I; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&bins[values[i]], 1);  // atomic_contention
}

__global__ void histogram_private(const int* values, int* bins, int n) {
  __shared__ int mine[256];
  mine[threadIdx.x] = 0;
  __syncthreads();
  for (int i = I; i < n; i += gridDim.x * blockDim.x) atomicAdd(&mine[values[i]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], mine[threadIdx.x]);
}

__global__ void stencil(const float* a, float* c, int n) {
  int x = I, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * n + x;
  if (x == 0 || y == 0 || x == n - 1 || y == n - 1) c[i] = a[i];
  else c[i] = 0.25f * (a[i - 1] + a[i + 1] + a[i - n] + a[i + n]);
}

__global__ void stencil_halo(const float* a, float* c, int n) {
  __shared__ float tile[256 + 6];
  int t = threadIdx.x, i = I;
  tile[t + 3] = a[i];
  if (t < 3) {
    tile[t] = i >= 3 ? a[i - 3] : 0;
    tile[t + 259] = i + 256 < n ? a[i + 256] : 0;
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 7; ++k) sum += tile[t + k];
  c[i] = sum;
}

__global__ void blur(const float* a, float* c, int n) {
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int row = y - 2; row <= y + 2; ++row)
    for (int column = I - 2; column <= I + 2; ++column)
      if (row >= 0 && row < n && column >= 0 && column < n) sum += a[row * n + column];
  c[y * n + I] = sum / 25;
}

__global__ void spmv_by_thread(const int* starts, const int* index, const float* a, const float* b,
                               float* c, int n) {
  float sum = 0;
  for (int j = starts[I]; j < starts[I + 1]; ++j) sum += a[j] * b[index[j]];  // uncoalesced
  c[I] = sum;
}

template <int LANES>
__global__ void spmv_by_warp(const int* starts, const int* index, const float* a, const float* b,
                             float* c, int n) {
  int row = I / LANES, lane = I % LANES;
  float sum = 0;
  for (int j = starts[row] + lane; j < starts[row + 1]; j += LANES) sum += a[j] * b[index[j]];
  for (int d = LANES / 2; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (lane == 0) c[row] = sum;
}

__global__ void softmax_by_thread(const float* a, float* c, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += expf(a[I * n + k]);
  for (int k = 0; k < n; ++k) c[I * n + k] = expf(a[I * n + k]) / sum;  // uncoalesced
}

__global__ void softmax_by_warp(const float* a, float* c, int n) {
  int start = I / 32 * n;
  float sum = 0;
  for (int k = I % 32; k < n; k += 32) sum += expf(a[start + k]);
  for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  for (int k = I % 32; k < n; k += 32) c[start + k] = expf(a[start + k]) / sum;
}

__global__ void odd_and_even(const float* a, float* c, int n) {
  float value = a[I];
  if (threadIdx.x % 2)  // divergence
    for (int k = 0; k < 100; ++k) value = value * value - 0.5f;
  else
    for (int k = 0; k < 100; ++k) value = 0.5f * value + 0.25f;
  c[I] = value;
}

__global__ void odd_and_even_warps(const float* a, float* c, int n) {
  float value = a[I];
  if (threadIdx.x / 32 % 2)
    for (int k = 0; k < 100; ++k) value = value * value - 0.5f;
  else
    for (int k = 0; k < 100; ++k) value = 0.5f * value + 0.25f;
  c[I] = value;
}

__global__ void uneven_loops(const int* values, float* c, int n) {
  float value = 0.1f;
  int steps = values[I] < 16 ? 400 : 4;
  for (int k = 0; k < steps; ++k) value = value * value - 0.5f;  // divergence
  c[I] = value;
}

__global__ void sine(const float* a, float* c, int n) {
  c[I] = sinf(a[I] * n);  // local_memory
}

__global__ void triangle(const float* a, float* c, int n) {
  float sum = 0;
  for (int k = threadIdx.x; k <= blockIdx.x; k += blockDim.x) sum += a[blockIdx.x * n + k];
  c[I] = sum;
}
