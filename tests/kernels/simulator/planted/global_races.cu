// Races in global memory.

// Every thread adds to one total without an atomic.
extern "C" __global__ void sum_without_atomic(const float* x, float* sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    *sum += x[i];  // BUG: race
}

extern "C" __global__ void sum_without_atomic_fixed(const float* x, float* sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(sum, x[i]);
}

// One thread of each block adds to the total, so the race is only between blocks.
extern "C" __global__ void block_totals_without_atomic(const float* x, float* sum) {
    float value = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_down_sync(0xffffffff, value, offset);
    }
    if (threadIdx.x == 0) *sum += value;  // BUG: race
}

extern "C" __global__ void block_totals_without_atomic_fixed(const float* x, float* sum) {
    float value = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_down_sync(0xffffffff, value, offset);
    }
    if (threadIdx.x == 0) atomicAdd(sum, value);
}

// Another thread can store a larger value between the comparison and the store.
extern "C" __global__ void maximum_check_then_store(const int* x, int* largest) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (value > *largest) *largest = value;  // BUG: race
}

extern "C" __global__ void maximum_check_then_store_fixed(const int* x, int* largest) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    atomicMax(largest, value);
}

// The stencil overwrites elements that its neighbours read.
extern "C" __global__ void stencil_in_place(float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0 || i >= n - 1) return;
    x[i] = (x[i - 1] + x[i] + x[i + 1]) / 3.0f;  // BUG: race
}

extern "C" __global__ void stencil_in_place_fixed(float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0 || i >= n - 1) return;
    y[i] = (x[i - 1] + x[i] + x[i + 1]) / 3.0f;
}

// Two threads swap each pair of elements.
extern "C" __global__ void transpose_in_place(float* x, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    float upper = x[row * n + col];  // BUG: race
    x[row * n + col] = x[col * n + row];  // BUG: race
    x[col * n + row] = upper;  // BUG: race
}

extern "C" __global__ void transpose_in_place_fixed(float* x, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col <= row) return;
    float upper = x[row * n + col];
    x[row * n + col] = x[col * n + row];
    x[col * n + row] = upper;
}

// __syncthreads does not wait for the block that writes the mirrored element.
extern "C" __global__ void barrier_across_blocks(const float* x, float* squares, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    squares[i] = x[i] * x[i];  // BUG: race
    __syncthreads();
    y[i] = squares[n - 1 - i];  // BUG: race
}

extern "C" __global__ void barrier_across_blocks_fixed(
    const float* x, float* squares, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    squares[i] = x[i] * x[i];
    __syncthreads();
    y[i] = x[n - 1 - i] * x[n - 1 - i];
}

// Each thread also writes the first element of the next thread's chunk.
extern "C" __global__ void overlapping_chunks(int* owner, int chunk) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k <= chunk; ++k) {
        owner[i * chunk + k] = i;  // BUG: race
    }
}

extern "C" __global__ void overlapping_chunks_fixed(int* owner, int chunk) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < chunk; ++k) {
        owner[i * chunk + k] = i;
    }
}

// One thread clears the counter while other blocks already add to it.
extern "C" __global__ void reset_inside_kernel(const float* x, int* count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0) *count = 0;  // BUG: race
    __syncthreads();
    if (x[i] > 0.5f) atomicAdd(count, 1);  // BUG: race
}

extern "C" __global__ void reset_inside_kernel_fixed(const float* x, int* count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (x[i] > 0.5f) atomicAdd(count, 1);
}

// With no fence, the last block can see the counter before it sees the other blocks' sums.
extern "C" __global__ void publish_without_fence(
    const int* x, volatile int* partial, unsigned* finished, int* sum) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_down_sync(0xffffffff, value, offset);
    }
    if (threadIdx.x != 0) return;
    partial[blockIdx.x] = value;  // BUG: race
    if (atomicAdd(finished, 1) != gridDim.x - 1) return;
    int total = 0;
    for (int block = 0; block < gridDim.x; ++block) total += partial[block];  // BUG: race
    *sum = total;
}

extern "C" __global__ void publish_without_fence_fixed(
    const int* x, volatile int* partial, unsigned* finished, int* sum) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_down_sync(0xffffffff, value, offset);
    }
    if (threadIdx.x != 0) return;
    partial[blockIdx.x] = value;
    __threadfence();
    if (atomicAdd(finished, 1) != gridDim.x - 1) return;
    __threadfence();
    int total = 0;
    for (int block = 0; block < gridDim.x; ++block) total += partial[block];
    *sum = total;
}

// Atomics alone do not order the plain accesses inside the critical section.
extern "C" __global__ void lock_without_fences(const int* x, int* lock, int* sum) {
    if (threadIdx.x != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    *sum += x[blockIdx.x];  // BUG: race
    atomicExch(lock, 0);
}

extern "C" __global__ void lock_without_fences_fixed(const int* x, int* lock, int* sum) {
    if (threadIdx.x != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *sum += x[blockIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}
