// Correct kernels that cases.toml launches with both illegal and legal sizes.

// A block of 64 by 32 has more than 1,024 threads.
extern "C" __global__ void too_many_threads(float* y, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    y[row * cols + col] = 1.0f;
}

// A block for each row needs a grid.y above 65,535.
extern "C" __global__ void grid_y_too_large(float* y, int rows) {
    for (int row = blockIdx.y; row < rows; row += gridDim.y) y[row] = 1.0f;
}

// The block is larger than the kernel's launch bounds.
extern "C" __global__ void __launch_bounds__(128) past_launch_bounds(float* y) {
    y[blockIdx.x * blockDim.x + threadIdx.x] = 1.0f;
}
