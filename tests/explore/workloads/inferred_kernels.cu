// Kernels with no launch line, whose descriptions must come from simulating them.
extern "C" __global__ void scale(const float* x, float* y, float by, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] = by * x[i];
}

__global__ void flip(float* out, float* in, int rows, int cols) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < rows && col < cols) out[row * cols + col] = in[row * cols + cols - 1 - col];
}

__global__ void fixed_tile(float* x, int width) {
  x[(blockIdx.y * 16 + threadIdx.y) * width + 16 * blockIdx.x + threadIdx.x] = 1;
}

__global__ void partial_sums(const float* x, float* sums, int n) {
  extern __shared__ float part[];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  part[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int s = blockDim.x / 2; s > 0; s /= 2) {
    if (t < s) part[t] += part[t + s];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = part[0];
}

__global__ void stencil(float* o, float* a, int n, int radius, float decay) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < radius || i >= n - radius) return;
  o[i] = (a[i - radius] + a[i + radius]) * sqrtf(decay - 1);
}

__global__ void roots(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = logf(x[i]);
}

__global__ void scatter(const int* to, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[to[i]] = x[i];
}

__global__ void count(const unsigned char* text, unsigned* bins, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&bins[text[i] % 8], 1);
}

// This reads gridDim.x, but has no loop that would let the grid be capped.
__global__ void reverse_blocks(const float* x, float* y, int n) {
  int i = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i];
}

__global__ void clear_then_add(const float* x, volatile float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  y[i] = 0;
  y[i] = y[i] + x[i];
}

struct Particle { float x, y, z; float3 velocity; };
__global__ void advance(Particle* p, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) p[i].x += p[i].velocity.x;
}

struct Span { char tag; float* data; int length; float4 weights; };
__global__ void weigh(Span s, float2 shift) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < s.length) s.data[i] = s.data[i] * s.weights.w + shift.y;
}

__global__ void racy(const float* x, float* total, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) *total += x[i];
}

__global__ void keep_positive(const float* x, float* kept, int* count, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && x[i] > 0) kept[atomicAdd(count, 1)] = x[i];
}

__global__ void layers(const float* x, const float* bias, float* y, int batch, int channels,
                       int height, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < batch * channels * height * width) y[i] = x[i] + bias[i / (height * width) % channels];
}

__global__ void product(const float* a, const float* b, float* c, int M, int N, int K) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= M || col >= N) return;
  float sum = 0;
  for (int k = 0; k < K; ++k) sum += a[row * K + k] * b[k * N + col];
  c[row * N + col] = sum;
}

__global__ void unchecked(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

__global__ void wrapped(const float* x, float* y, int rows, int width) {
  int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  if (row >= rows) return;
  for (int i = threadIdx.x % 32; i < width; i += 32) y[row * width + i] = -x[row * width + i];
}
void launch(const float* x, float* y, int rows, int width) {
  const int threads = 128;
  wrapped<<<(rows + 3) / 4, threads>>>(x, y, rows, width);
}
