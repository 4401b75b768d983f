// Races in shared memory.

// No barrier separates filling the tile from reading it.
extern "C" __global__ void reverse_without_barrier(const float* x, float* y) {
    __shared__ float tile[128];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = x[i];  // BUG: race
    y[i] = tile[127 - threadIdx.x];  // BUG: race
}

extern "C" __global__ void reverse_without_barrier_fixed(const float* x, float* y) {
    __shared__ float tile[128];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    y[i] = tile[127 - threadIdx.x];
}

// Fast threads load the next tiles while others still read the current ones.
extern "C" __global__ void matmul_without_second_barrier(
    const float* a, const float* b, float* c, int n) {
    __shared__ float tile_a[16][16];
    __shared__ float tile_b[16][16];
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int col = blockIdx.x * 16 + tx;
    int row = blockIdx.y * 16 + ty;
    float sum = 0.0f;
    for (int start = 0; start < n; start += 16) {
        tile_a[ty][tx] = a[row * n + start + tx];  // BUG: race
        tile_b[ty][tx] = b[(start + ty) * n + col];  // BUG: race
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += tile_a[ty][k] * tile_b[k][tx];  // BUG: race
    }
    c[row * n + col] = sum;
}

extern "C" __global__ void matmul_without_second_barrier_fixed(
    const float* a, const float* b, float* c, int n) {
    __shared__ float tile_a[16][16];
    __shared__ float tile_b[16][16];
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int col = blockIdx.x * 16 + tx;
    int row = blockIdx.y * 16 + ty;
    float sum = 0.0f;
    for (int start = 0; start < n; start += 16) {
        tile_a[ty][tx] = a[row * n + start + tx];
        tile_b[ty][tx] = b[(start + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    c[row * n + col] = sum;
}

// The reduction assumes that the lanes of a warp run in lockstep.
extern "C" __global__ void warp_synchronous_reduction(const int* x, int* sums) {
    __shared__ volatile int tile[32];
    int t = threadIdx.x;
    tile[t] = x[blockIdx.x * 32 + t];
    __syncwarp();
    for (int stride = 16; stride > 0; stride /= 2) {
        if (t < stride) tile[t] = tile[t] + tile[t + stride];  // BUG: race
    }
    if (t == 0) sums[blockIdx.x] = tile[0];
}

extern "C" __global__ void warp_synchronous_reduction_fixed(const int* x, int* sums) {
    __shared__ volatile int tile[32];
    int t = threadIdx.x;
    tile[t] = x[blockIdx.x * 32 + t];
    __syncwarp();
    for (int stride = 16; stride > 0; stride /= 2) {
        if (t < stride) tile[t] = tile[t] + tile[t + stride];
        __syncwarp();
    }
    if (t == 0) sums[blockIdx.x] = tile[0];
}

// Each step reads an element that another thread updates in the same step.
extern "C" __global__ void scan_in_place(const int* x, int* y) {
    __shared__ int tile[128];
    int t = threadIdx.x;
    tile[t] = x[t];
    for (int offset = 1; offset < 128; offset *= 2) {
        __syncthreads();
        int left = t >= offset ? tile[t - offset] : 0;  // BUG: race
        tile[t] += left;  // BUG: race
    }
    y[t] = tile[t];
}

extern "C" __global__ void scan_in_place_fixed(const int* x, int* y) {
    __shared__ int tile[128];
    int t = threadIdx.x;
    tile[t] = x[t];
    for (int offset = 1; offset < 128; offset *= 2) {
        __syncthreads();
        int left = t >= offset ? tile[t - offset] : 0;
        __syncthreads();
        tile[t] += left;
    }
    y[t] = tile[t];
}

// Plain reads of the block's counters race with the atomic additions.
extern "C" __global__ void histogram_read_too_early(const int* x, int* bins) {
    __shared__ int counts[32];
    int t = threadIdx.x;
    if (t < 32) counts[t] = 0;
    __syncthreads();
    atomicAdd(&counts[x[blockIdx.x * blockDim.x + t] % 32], 1);  // BUG: race
    if (t < 32) atomicAdd(&bins[t], counts[t]);  // BUG: race
}

extern "C" __global__ void histogram_read_too_early_fixed(const int* x, int* bins) {
    __shared__ int counts[32];
    int t = threadIdx.x;
    if (t < 32) counts[t] = 0;
    __syncthreads();
    atomicAdd(&counts[x[blockIdx.x * blockDim.x + t] % 32], 1);
    __syncthreads();
    if (t < 32) atomicAdd(&bins[t], counts[t]);
}

// Many threads increment one shared counter without an atomic.
extern "C" __global__ void shared_counter(const float* x, int* counts) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    if (x[blockIdx.x * blockDim.x + threadIdx.x] > 0.5f) count += 1;  // BUG: race
    __syncthreads();
    if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

extern "C" __global__ void shared_counter_fixed(const float* x, int* counts) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    if (x[blockIdx.x * blockDim.x + threadIdx.x] > 0.5f) atomicAdd(&count, 1);
    __syncthreads();
    if (threadIdx.x == 0) counts[blockIdx.x] = count;
}
