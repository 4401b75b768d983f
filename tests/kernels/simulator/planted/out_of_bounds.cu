// Accesses outside a global, shared, local or constant array.

// The last block has threads past the end of the array.
extern "C" __global__ void missing_guard(float* y, float value, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = value;  // BUG: out_of_bounds
}

extern "C" __global__ void missing_guard_fixed(float* y, float value, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = value;
}

// The last thread reads one element too far.
extern "C" __global__ void forward_difference(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i + 1] - x[i];  // BUG: out_of_bounds
}

extern "C" __global__ void forward_difference_fixed(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n - 1) y[i] = x[i + 1] - x[i];
}

// Thread 0 reads index -1.
extern "C" __global__ void backward_difference(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] - x[i - 1];  // BUG: out_of_bounds
}

extern "C" __global__ void backward_difference_fixed(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n) y[i] = x[i] - x[i - 1];
}

// The output of a rectangular transpose is indexed with the input's row length.
extern "C" __global__ void transpose_wrong_pitch(const float* x, float* y, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || col >= cols) return;
    y[col * cols + row] = x[row * cols + col];  // BUG: out_of_bounds
}

extern "C" __global__ void transpose_wrong_pitch_fixed(
    const float* x, float* y, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || col >= cols) return;
    y[col * rows + row] = x[row * cols + col];
}

// The largest value lands one bin past the last.
extern "C" __global__ void histogram_top_value(const int* x, int* bins, int largest, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int bin = x[i] * 64 / largest;
    atomicAdd(&bins[bin], 1);  // BUG: out_of_bounds
}

extern "C" __global__ void histogram_top_value_fixed(const int* x, int* bins, int largest, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int bin = x[i] * 64 / largest;
    atomicAdd(&bins[min(bin, 63)], 1);
}

// The tile has no room for the two halo elements.
extern "C" __global__ void shared_halo(const float* x, float* y) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    tile[t] = x[i];
    if (t < 2) tile[t + 128] = x[i + 128];  // BUG: out_of_bounds
    __syncthreads();
    y[i] = tile[t] + tile[t + 1] + tile[t + 2];  // BUG: out_of_bounds
}

extern "C" __global__ void shared_halo_fixed(const float* x, float* y) {
    __shared__ float tile[130];
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    tile[t] = x[i];
    if (t < 2) tile[t + 128] = x[i + 128];
    __syncthreads();
    y[i] = tile[t] + tile[t + 1] + tile[t + 2];
}

// The first threads of a scan read before the start of the tile.
extern "C" __global__ void shared_negative_index(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];
    for (int offset = 1; offset < 64; offset *= 2) {
        __syncthreads();
        int left = tile[t - offset];  // BUG: out_of_bounds
        __syncthreads();
        tile[t] += left;
    }
    y[t] = tile[t];
}

extern "C" __global__ void shared_negative_index_fixed(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];
    for (int offset = 1; offset < 64; offset *= 2) {
        __syncthreads();
        int left = t >= offset ? tile[t - offset] : 0;
        __syncthreads();
        tile[t] += left;
    }
    y[t] = tile[t];
}

// The stray read stays inside the block's shared memory, because another array follows.
extern "C" __global__ void shared_into_next_array(const float* x, float* y) {
    __shared__ float values[64];
    __shared__ float weights[64];
    int t = threadIdx.x;
    values[t] = x[t];
    weights[t] = x[t + 64];
    __syncthreads();
    float next = values[t + 1];  // BUG: out_of_bounds
    y[t] = next * weights[63 - t];
}

extern "C" __global__ void shared_into_next_array_fixed(const float* x, float* y) {
    __shared__ float values[64];
    __shared__ float weights[64];
    int t = threadIdx.x;
    values[t] = x[t];
    weights[t] = x[t + 64];
    __syncthreads();
    float next = values[min(t + 1, 63)];
    y[t] = next * weights[63 - t];
}

// The launch gives the size of dynamic shared memory in elements instead of bytes.
extern "C" __global__ void dynamic_shared_in_elements(const float* x, float* y) {
    extern __shared__ float staged[];
    int t = threadIdx.x;
    staged[t] = x[t];  // BUG: out_of_bounds
    __syncthreads();
    y[t] = staged[blockDim.x - 1 - t];  // BUG: out_of_bounds
}

// A local array has eight counters for ten digits.
extern "C" __global__ void local_digit_counts(const unsigned* x, int* y, int digit) {
    int counts[8] = {};
    for (unsigned rest = x[threadIdx.x]; rest > 0; rest /= 10) {
        counts[rest % 10] += 1;  // BUG: out_of_bounds
    }
    y[threadIdx.x] = counts[digit];
}

extern "C" __global__ void local_digit_counts_fixed(const unsigned* x, int* y, int digit) {
    int counts[10] = {};
    for (unsigned rest = x[threadIdx.x]; rest > 0; rest /= 10) {
        counts[rest % 10] += 1;
    }
    y[threadIdx.x] = counts[digit];
}

__constant__ float filter[5] = {0.1f, 0.2f, 0.4f, 0.2f, 0.1f};

// The loop reads one tap past the end of the filter.
extern "C" __global__ void constant_extra_tap(const float* x, float* y, int taps) {
    float sum = 0.0f;
    for (int k = 0; k <= taps; ++k) {
        sum += filter[k] * x[threadIdx.x + k];  // BUG: out_of_bounds
    }
    y[threadIdx.x] = sum;
}

extern "C" __global__ void constant_extra_tap_fixed(const float* x, float* y, int taps) {
    float sum = 0.0f;
    for (int k = 0; k < taps; ++k) {
        sum += filter[k] * x[threadIdx.x + k];
    }
    y[threadIdx.x] = sum;
}
