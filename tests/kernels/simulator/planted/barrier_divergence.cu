// Barriers and warp primitives that the wrong set of threads reaches.

// Only some threads reach the first barrier, while the others wait at the second.
extern "C" __global__ void barrier_inside_branch(const float* x, float* y, int active) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    tile[t] = x[t];
    if (t < active) {
        tile[t] *= 2.0f;
        __syncthreads();  // BUG: barrier_divergence
        y[t] = tile[t];
    }
    __syncthreads();  // BUG: barrier_divergence
    if (t >= active) y[t] = tile[127 - t];
}

extern "C" __global__ void barrier_inside_branch_fixed(const float* x, float* y, int active) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    tile[t] = x[t];
    if (t < active) {
        tile[t] *= 2.0f;
        y[t] = tile[t];
    }
    __syncthreads();
    if (t >= active) y[t] = tile[127 - t];
}

// Some threads make one more trip than others through a loop with a barrier.
extern "C" __global__ void barrier_in_uneven_loop(const float* x, float* y, int n) {
    __shared__ float sums[64];
    int t = threadIdx.x;
    sums[t] = 0.0f;
    for (int i = t; i < n; i += blockDim.x) {
        sums[t] += x[i];
        __syncthreads();  // BUG: barrier_divergence
    }
    __syncthreads();  // BUG: barrier_divergence
    y[t] = sums[63 - t];
}

extern "C" __global__ void barrier_in_uneven_loop_fixed(const float* x, float* y, int n) {
    __shared__ float sums[64];
    int t = threadIdx.x;
    sums[t] = 0.0f;
    for (int i = t; i < n; i += blockDim.x) {
        sums[t] += x[i];
    }
    __syncthreads();
    y[t] = sums[63 - t];
}

// Lane 16 calls __syncwarp with a mask that does not name it.
extern "C" __global__ void syncwarp_mask_omits_caller(const float* x, float* y) {
    int t = threadIdx.x;
    y[t] = x[t];
    if (t <= 16) {
        __syncwarp(0x0000ffff);  // BUG: barrier_divergence
        y[t] += 1.0f;
    }
}

extern "C" __global__ void syncwarp_mask_omits_caller_fixed(const float* x, float* y) {
    int t = threadIdx.x;
    y[t] = x[t];
    if (t < 16) {
        __syncwarp(0x0000ffff);
        y[t] += 1.0f;
    }
}

// The whole warp shuffles, but the mask names only 16 lanes.
extern "C" __global__ void shuffle_mask_omits_callers(const float* x, float* y) {
    float value = x[threadIdx.x];
    value += __shfl_xor_sync(0xffff, value, 1);  // BUG: barrier_divergence
    y[threadIdx.x] = value;
}

extern "C" __global__ void shuffle_mask_omits_callers_fixed(const float* x, float* y) {
    float value = x[threadIdx.x];
    value += __shfl_xor_sync(0xffffffff, value, 1);
    y[threadIdx.x] = value;
}

// The mask names lanes that skip the shuffle and wait at the barrier.
extern "C" __global__ void full_mask_inside_branch(const float* x, float* y, int active) {
    __shared__ float tile[32];
    int t = threadIdx.x;
    float value = x[t];
    unsigned mask = 0xffffffff;
    if (t < active) value -= __shfl_sync(mask, value, 0);  // BUG: barrier_divergence
    tile[t] = value;
    __syncthreads();  // BUG: barrier_divergence
    y[t] = tile[31 - t];
}

extern "C" __global__ void full_mask_inside_branch_fixed(const float* x, float* y, int active) {
    __shared__ float tile[32];
    int t = threadIdx.x;
    float value = x[t];
    unsigned mask = __ballot_sync(0xffffffff, t < active);
    if (t < active) value -= __shfl_sync(mask, value, 0);
    tile[t] = value;
    __syncthreads();
    y[t] = tile[31 - t];
}
