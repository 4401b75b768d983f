// Correct kernels that a careless checker would flag, and that need CUDA's headers.

#include <cooperative_groups.h>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;

// Each tile of 16 threads synchronizes alone, and every second tile skips the reduction.
extern "C" __global__ void tiled_partition_sums(const int* x, int* sums) {
    __shared__ int values[64];
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    values[t] = x[i];
    if (tile.meta_group_rank() % 2 == 0) {
        for (int stride = 8; stride > 0; stride /= 2) {
            tile.sync();
            if (tile.thread_rank() < stride) values[t] += values[t + stride];
        }
    }
    int first = tile.shfl(values[t], 0);
    if (tile.thread_rank() == 15) sums[i / 16] = first;
}

// cp.async fills one buffer while the block reads the other.
extern "C" __global__ void async_copy_double_buffer(const float* x, float* y, int steps) {
    __shared__ float buffers[2][64];
    int t = threadIdx.x;
    float sum = 0.0f;
    __pipeline_memcpy_async(&buffers[0][t], &x[t], sizeof(float));
    __pipeline_commit();
    for (int step = 0; step < steps; ++step) {
        int next = step + 1;
        if (next < steps) {
            __pipeline_memcpy_async(&buffers[next % 2][t], &x[next * 64 + t], sizeof(float));
        }
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        sum += buffers[step % 2][63 - t];
        __syncthreads();
    }
    y[t] = sum;
}
