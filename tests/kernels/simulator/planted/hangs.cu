// Loops that never end. Every line of such a loop is marked.

// The lower bound stops advancing when one candidate is left.
extern "C" __global__ void binary_search_stalls(const int* sorted, int* positions, int n) {
    int wanted = 2 * threadIdx.x;
    int low = 0;
    int high = n;
    while (low < high) {  // BUG: hang
        int middle = (low + high) / 2;  // BUG: hang
        if (sorted[middle] < wanted) low = middle;  // BUG: hang
        else high = middle;  // BUG: hang
    }  // BUG: hang
    positions[threadIdx.x] = low;
}

extern "C" __global__ void binary_search_stalls_fixed(const int* sorted, int* positions, int n) {
    int wanted = 2 * threadIdx.x;
    int low = 0;
    int high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < wanted) low = middle + 1;
        else high = middle;
    }
    positions[threadIdx.x] = low;
}

// An early return skips the release of the lock.
extern "C" __global__ void lock_not_released(const int* x, int* lock, int* sum) {
    if (threadIdx.x != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}  // BUG: hang
    __threadfence();
    if (x[blockIdx.x] == 0) return;
    *sum += x[blockIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

extern "C" __global__ void lock_not_released_fixed(const int* x, int* lock, int* sum) {
    if (threadIdx.x != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    if (x[blockIdx.x] != 0) *sum += x[blockIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

// One thread of each block arrives, but the loop waits for every thread of the grid.
extern "C" __global__ void wait_for_too_many(unsigned* arrived, int* done) {
    if (threadIdx.x != 0) return;
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x * blockDim.x) {}  // BUG: hang
    done[blockIdx.x] = 1;
}

extern "C" __global__ void wait_for_too_many_fixed(unsigned* arrived, int* done) {
    if (threadIdx.x != 0) return;
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
    done[blockIdx.x] = 1;
}
