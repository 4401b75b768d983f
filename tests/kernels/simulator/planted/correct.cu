// Correct kernels that a careless checker would flag.

// Threads that have exited do not take part in a barrier.
extern "C" __global__ void early_return_before_barrier(const float* x, float* y, int n) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    if (i >= n) return;
    tile[t] = x[i];
    __syncthreads();
    y[i] = t > 0 ? tile[t] - tile[t - 1] : 0.0f;
}

// The first read is only a guess, which atomicCAS then checks.
extern "C" __global__ void compare_and_swap_loop(const float* x, int* largest_bits) {
    float value = x[blockIdx.x * blockDim.x + threadIdx.x];
    int seen = *largest_bits;
    int assumed;
    do {
        assumed = seen;
        float larger = fmaxf(value, __int_as_float(assumed));
        seen = atomicCAS(largest_bits, assumed, __float_as_int(larger));
    } while (seen != assumed);
}

// One thread takes the ticket, and a barrier passes the ordering on to the rest of its block.
extern "C" __global__ void last_block_reduction(
    const int* x, volatile int* partial, unsigned* finished, int* sum) {
    __shared__ int block_sum;
    __shared__ bool is_last;
    int t = threadIdx.x;
    if (t == 0) block_sum = 0;
    __syncthreads();
    atomicAdd(&block_sum, x[blockIdx.x * blockDim.x + t]);
    __syncthreads();
    if (t == 0) {
        partial[blockIdx.x] = block_sum;
        __threadfence();
        is_last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (is_last && t < gridDim.x) atomicAdd(sum, partial[t]);
}

// Lanes of one warp compete for a lock, which needs independent thread scheduling.
extern "C" __global__ void spin_lock_within_warp(const int* x, int* lock, int* sum) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *sum += x[blockIdx.x * blockDim.x + threadIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

// Each block waits on a volatile flag for the block that took the previous ticket.
extern "C" __global__ void chained_blocks(
    const int* x, int* tickets, volatile int* ready, volatile int* prefix) {
    if (threadIdx.x != 0) return;
    int ticket = atomicAdd(tickets, 1);
    int before = 0;
    if (ticket > 0) {
        while (ready[ticket - 1] == 0) {}
        __threadfence();
        before = prefix[ticket - 1];
    }
    prefix[ticket] = before + x[ticket];
    __threadfence();
    ready[ticket] = 1;
}

// Many threads store the same value, so their order does not matter.
extern "C" __global__ void same_global_flag(const float* x, int* found) {
    if (x[blockIdx.x * blockDim.x + threadIdx.x] > 0.5f) *found = 1;
}

// Many threads store the same value to a shared flag.
extern "C" __global__ void same_shared_flag(const float* x, int* found) {
    __shared__ int any;
    if (threadIdx.x == 0) any = 0;
    __syncthreads();
    if (x[blockIdx.x * blockDim.x + threadIdx.x] > 0.5f) any = 1;
    __syncthreads();
    if (threadIdx.x == 0) found[blockIdx.x] = any;
}

// Two buffers need only one barrier for each step.
extern "C" __global__ void ping_pong_scan(const int* x, int* y) {
    __shared__ int buffers[2][128];
    int t = threadIdx.x;
    int current = 0;
    buffers[current][t] = x[t];
    for (int offset = 1; offset < 128; offset *= 2) {
        __syncthreads();
        int left = t >= offset ? buffers[current][t - offset] : 0;
        buffers[1 - current][t] = buffers[current][t] + left;
        current = 1 - current;
    }
    y[t] = buffers[current][t];
}

// Different threads write different bytes of one word, in shared and in global memory.
extern "C" __global__ void neighbouring_bytes(const unsigned char* x, unsigned char* y) {
    __shared__ unsigned char tile[64];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    y[i] = tile[63 - threadIdx.x];
}

// A barrier also orders a block's accesses to global memory.
extern "C" __global__ void reduce_in_global_memory(int* x) {
    int* chunk = x + blockIdx.x * blockDim.x;
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (threadIdx.x < stride) chunk[threadIdx.x] += chunk[threadIdx.x + stride];
        __syncthreads();
    }
}

// The branch differs between blocks, but not within one.
extern "C" __global__ void barrier_in_uniform_branch(float* x) {
    __shared__ float tile[64];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (blockIdx.x % 2 == 0) {
        tile[threadIdx.x] = x[i];
        __syncthreads();
        x[i] = tile[63 - threadIdx.x];
    }
}

// Unlike __syncthreads, calls of __syncwarp on different lines can meet each other.
extern "C" __global__ void syncwarp_in_both_branches(const float* x, float* y) {
    __shared__ float tile[32];
    int t = threadIdx.x;
    if (t % 2 == 0) {
        tile[t] = sqrtf(x[t]);
        __syncwarp();
        y[t] = tile[t + 1];
    } else {
        tile[t] = x[t] * x[t];
        __syncwarp();
        y[t] = 1.0f / tile[t - 1];
    }
}

// A pointer for indexing from 1 lies outside the array, but no access does.
extern "C" __global__ void pointer_before_array(const float* x, float* y, int first) {
    const float* from_one = x - first;
    y[threadIdx.x] = from_one[threadIdx.x + 1];
}
