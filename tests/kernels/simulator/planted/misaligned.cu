// Accesses whose address is not a multiple of their size.

// A slice that starts at element 1 is read as float4.
extern "C" __global__ void float4_from_slice(const float* x, float* y, int start) {
    const float* slice = x + start + 4 * threadIdx.x;
    float4 v = *reinterpret_cast<const float4*>(slice);  // BUG: misaligned
    y[threadIdx.x] = v.x + v.y + v.z + v.w;
}

extern "C" __global__ void float4_from_slice_fixed(const float* x, float* y, int start) {
    const float* slice = x + start + 4 * threadIdx.x;
    float4 v = make_float4(slice[0], slice[1], slice[2], slice[3]);
    y[threadIdx.x] = v.x + v.y + v.z + v.w;
}

// An int is stored at the start of each 6-byte record.
extern "C" __global__ void packed_record_store(unsigned char* records, int record_bytes) {
    unsigned char* record = records + threadIdx.x * record_bytes;
    int id = threadIdx.x;
    *reinterpret_cast<int*>(record) = id;  // BUG: misaligned
}

extern "C" __global__ void packed_record_store_fixed(unsigned char* records, int record_bytes) {
    unsigned char* record = records + threadIdx.x * record_bytes;
    int id = threadIdx.x;
    memcpy(record, &id, sizeof(id));
}

// Doubles follow an odd number of ints in dynamic shared memory.
extern "C" __global__ void shared_doubles_after_ints(const double* x, double* y) {
    extern __shared__ __align__(8) int order[];
    int t = threadIdx.x;
    double* values = reinterpret_cast<double*>(order + blockDim.x);
    order[t] = blockDim.x - 1 - t;
    values[t] = x[t];  // BUG: misaligned
    __syncthreads();
    y[t] = values[order[t]];  // BUG: misaligned
}

extern "C" __global__ void shared_doubles_after_ints_fixed(const double* x, double* y) {
    extern __shared__ __align__(8) int order[];
    int t = threadIdx.x;
    double* values = reinterpret_cast<double*>(order + (blockDim.x + 1) / 2 * 2);
    order[t] = blockDim.x - 1 - t;
    values[t] = x[t];
    __syncthreads();
    y[t] = values[order[t]];
}
