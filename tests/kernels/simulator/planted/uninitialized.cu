// Reads of memory and variables that nothing has written.

// The row sums are added to an output that was never cleared.
extern "C" __global__ void accumulate_into_output(const float* x, float* y, int cols) {
    int row = threadIdx.x;
    for (int col = 0; col < cols; ++col) y[row] += x[row * cols + col];  // BUG: uninitialized
}

extern "C" __global__ void accumulate_into_output_fixed(const float* x, float* y, int cols) {
    int row = threadIdx.x;
    y[row] = 0.0f;
    for (int col = 0; col < cols; ++col) y[row] += x[row * cols + col];
}

// The host allocated the bins but did not clear them.
extern "C" __global__ void bins_never_cleared(const int* x, int* bins) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(&bins[value % 16], 1);  // BUG: uninitialized
}

// The last block sums tile elements that it never loaded.
extern "C" __global__ void shared_tail_not_filled(const float* x, float* sums, int n) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    if (i < n) tile[t] = x[i];
    for (int stride = 64; stride > 0; stride /= 2) {
        __syncthreads();
        if (t < stride) tile[t] += tile[t + stride];  // BUG: uninitialized
    }
    if (t == 0) sums[blockIdx.x] = tile[0];
}

extern "C" __global__ void shared_tail_not_filled_fixed(const float* x, float* sums, int n) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    tile[t] = i < n ? x[i] : 0.0f;
    for (int stride = 64; stride > 0; stride /= 2) {
        __syncthreads();
        if (t < stride) tile[t] += tile[t + stride];
    }
    if (t == 0) sums[blockIdx.x] = tile[0];
}

// Shared memory does not start at zero.
extern "C" __global__ void shared_counts_not_cleared(const int* x, int* bins) {
    __shared__ int counts[32];
    int t = threadIdx.x;
    __syncthreads();
    atomicAdd(&counts[x[blockIdx.x * blockDim.x + t] % 32], 1);  // BUG: uninitialized
    __syncthreads();
    if (t < 32) atomicAdd(&bins[t], counts[t]);  // BUG: uninitialized
}

extern "C" __global__ void shared_counts_not_cleared_fixed(const int* x, int* bins) {
    __shared__ int counts[32];
    int t = threadIdx.x;
    if (t < 32) counts[t] = 0;
    __syncthreads();
    atomicAdd(&counts[x[blockIdx.x * blockDim.x + t] % 32], 1);
    __syncthreads();
    if (t < 32) atomicAdd(&bins[t], counts[t]);
}

// The accumulator has no initial value.
extern "C" __global__ void accumulator_not_set(const float* x, float* y, int cols) {
    int row = threadIdx.x;
    float sum;  // BUG: uninitialized
    for (int col = 0; col < cols; ++col) sum += x[row * cols + col];  // BUG: uninitialized
    y[row] = sum;  // BUG: uninitialized
}

extern "C" __global__ void accumulator_not_set_fixed(const float* x, float* y, int cols) {
    int row = threadIdx.x;
    float sum = 0.0f;
    for (int col = 0; col < cols; ++col) sum += x[row * cols + col];
    y[row] = sum;
}

// A local array of counters has no initial values.
extern "C" __global__ void local_counts_not_cleared(const int* x, int* y, int cols) {
    int row = threadIdx.x;
    int counts[16];
    for (int col = 0; col < cols; ++col) {
        counts[x[row * cols + col] & 15] += 1;  // BUG: uninitialized
    }
    y[row] = counts[row & 15];  // BUG: uninitialized
}

extern "C" __global__ void local_counts_not_cleared_fixed(const int* x, int* y, int cols) {
    int row = threadIdx.x;
    int counts[16] = {};
    for (int col = 0; col < cols; ++col) {
        counts[x[row * cols + col] & 15] += 1;
    }
    y[row] = counts[row & 15];
}
