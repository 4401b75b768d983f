// Kernels that each stress one part of a GPU. `gridstride record` times them, and fits the cost
// model's constants to their latencies.
//
// All take the same parameters. `n` is the number of threads, `count` is the number of loop
// iterations, and `size` is a stride or a table's length. Each kernel's output is checked like
// that of any other kernel, so it must depend on `x` and must not depend on the block size.

#define PARAMETERS const float* __restrict__ x, float* __restrict__ y, int n, int count, int size
#define THREAD_INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// Makes the compiler keep a computation, while only the first thread stores anything.
__device__ void keep(const float* x, float* y, int i, float value) {
  if (i == 0) y[0] = x[1];
  if (value == 1.234567e30f) y[1] = value;
}

// A permutation of the numbers below `size`, which must be a power of two.
__device__ unsigned shuffled(unsigned i, unsigned size) {
  i = i * 2654435761u & (size - 1);
  i ^= i >> 7;
  return i * 40503u & (size - 1);
}

__device__ float total(float value) { return value; }
__device__ float total(float4 value) { return value.x + value.y + value.z + value.w; }
__device__ void assign(float& target, float value) { target = value; }
__device__ void assign(float4& target, float value) { target = {value, value, value, value}; }

// Global memory

__global__ void empty(PARAMETERS) {
  if (THREAD_INDEX == 0) y[0] = x[0];
}

template <class T, int READS, bool WRITES>
__global__ void stream(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float sum = READS ? 0.0f : i ? i : x[0];
#pragma unroll
  for (int array = 0; array < READS; ++array) sum += total(((const T*)x)[array * n + i]);
  if (WRITES)
    assign(((T*)y)[i], sum);
  else
    keep(x, y, i, sum);
}

template <class T, int UNROLL, bool WRITES>
__global__ void stream_in_loop(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float sum = 0.0f;
#pragma unroll 1
  for (int step = 0; step < count; step += UNROLL) {
    T values[UNROLL];
#pragma unroll
    for (int k = 0; k < UNROLL; ++k) values[k] = ((const T*)x)[(step + k) * n + i];
#pragma unroll
    for (int k = 0; k < UNROLL; ++k) {
      if (WRITES) ((T*)y)[(step + k) * n + i] = values[k];
      sum += total(values[k]);
    }
  }
  if (!WRITES) keep(x, y, i, sum);
}

// The compiler decides how far to unroll this loop.
__global__ void sum_in_loop(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float sum = 0.0f;
  for (int step = 0; step < count; ++step) sum += x[step * n + i];
  y[i] = sum;
}

enum Pattern { STRIDED, TRANSPOSED, RANDOM };

__device__ unsigned position(int pattern, unsigned i, unsigned n, unsigned size) {
  if (pattern == STRIDED) return i * size;
  if (pattern == TRANSPOSED) return (i & (size - 1)) * (n / size) + i / size;
  return shuffled(i, size);
}

template <int PATTERN>
__global__ void gather(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i < n) y[i] = x[position(PATTERN, i, n, size)];
}

template <int PATTERN>
__global__ void scatter(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i < n) y[position(PATTERN, i, n, size)] = x[i];
}

// Each load's address depends on the value of the previous load.
__global__ void chase(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  unsigned offset = 0;
#pragma unroll 1
  for (int step = 0; step < count; ++step)
    offset = x[(step * n + i + offset) & (size - 1)] == 1.234567e30f;
  keep(x, y, i, __uint_as_float(offset * size));
}

// Each thread follows a chain of `size` loads `count` times. A block's chains are too large for L1.
__global__ void chase_in_l2(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  unsigned offset = 0;
#pragma unroll 1
  for (int pass = 0; pass < count; ++pass) {
#pragma unroll 1
    for (int step = 0; step < size; ++step) offset = x[step * n + i + offset] == 1.234567e30f;
  }
  keep(x, y, i, __uint_as_float(offset * size));
}

// Every block reads the same table, with STRIDE elements between neighbouring lanes.
template <class T, int STRIDE>
__global__ void reread(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  const T* column = (const T*)x + (i & (size - 1)) * STRIDE;
  float sum = 0.0f;
#pragma unroll 8
  for (int step = 0; step < count; ++step) sum += total(column[step * size * STRIDE]);
  y[i] = sum;
}

// Each thread reads or copies a row of its own.
template <bool WRITES>
__global__ void walk(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float sum = 0.0f;
  for (int step = 0; step < count; ++step) {
    sum += x[i * count + step];
    if (WRITES) y[i * count + step] = sum;
  }
  if (!WRITES) y[i] = sum;
}

// Each thread reads a window that overlaps those of its neighbours. Taps are STEP elements apart.
template <int TAPS, int STEP>
__global__ void window(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float sum = 0.0f;
#pragma unroll
  for (int tap = 0; tap < TAPS; ++tap) sum += x[i + tap * STEP];
  y[i] = sum;
}

// Each thread writes all the members of a struct, and may read them first.
template <int MEMBERS, bool READS>
__global__ void structs(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float factor = x[i];
  float members[MEMBERS];
#pragma unroll
  for (int k = 0; k < MEMBERS; ++k) members[k] = READS ? y[i * MEMBERS + k] : k;
#pragma unroll
  for (int k = 0; k < MEMBERS; ++k) y[i * MEMBERS + k] = members[k] + factor;
}

// Each block reads a row of `size` elements `count` times, so the row may or may not stay cached.
__global__ void passes(PARAMETERS) {
  const float* row = x + THREAD_INDEX / blockDim.x * size;
  float sum = 0.0f;
  for (int pass = 0; pass < count; ++pass) {
    for (int k = threadIdx.x; k < size; k += blockDim.x) sum = sum * 0.5f + row[k];
    __syncthreads();
  }
  keep(x, y, THREAD_INDEX, sum);
}

// Arithmetic

enum Operation { FMA, LOGIC, MULTIPLY, DOUBLE, SPECIAL, EXP, DIVIDE, ROOT, REMAINDER, SELECT };

__device__ float apply(int operation, float value, float factor, int size) {
  unsigned bits = __float_as_uint(value);
  switch (operation) {
    case FMA: return value * factor + 0.25f;
    case LOGIC: return __uint_as_float(bits ^ (bits >> 13));
    case MULTIPLY: return __uint_as_float(bits * bits + size);
    case SPECIAL: return __sinf(value);
    case EXP: return expf(value * factor - 1.0f);
    case DIVIDE: return (factor + 2.0f) / (value + 3.0f);
    case ROOT: return sqrtf(value + 2.0f);
    case REMAINDER: return __uint_as_float(bits * 77u % size);
    default: return value > factor ? value - factor : fmaxf(value + 0.7f, 0.1f);
  }
}

// Each thread has CHAINS independent chains of `count` dependent operations.
template <int OPERATION, int CHAINS>
__global__ void arithmetic(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float factor = x[0] * 0.5f;
  float values[CHAINS];
  double wide[CHAINS];
  for (int k = 0; k < CHAINS; ++k) wide[k] = values[k] = (i + k) * 1e-7f;
#pragma unroll 16
  for (int step = 0; step < count; ++step) {
#pragma unroll
    for (int k = 0; k < CHAINS; ++k) {
      if (OPERATION == DOUBLE)
        wide[k] = wide[k] * factor + 0.25;
      else
        values[k] = apply(OPERATION, values[k], factor, size);
    }
  }
  float sum = 0.0f;
  for (int k = 0; k < CHAINS; ++k) sum += OPERATION == DOUBLE ? wide[k] : values[k];
  keep(x, y, i, sum);
}

// The loop's own counter and branch are most of its cost.
__global__ void short_loop(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float value = i * 1e-7f;
#pragma unroll 1
  for (int step = 0; step < count; ++step) value = value * 0.5f + 0.25f;
  keep(x, y, i, value);
}

// The iterations are independent apart from the sum, so the compiler can interleave them.
__global__ void independent_terms(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float sum = 0.0f;
#pragma unroll 8
  for (int step = 0; step < count; ++step) {
    float term = (i + step) * 1e-6f;
    for (int k = 0; k < 6; ++k) term = term * term + 0.1f;
    term = __log2f(term);
    sum += term * term * term;
  }
  keep(x, y, i, sum);
}

// Memory traffic and arithmetic compete for the time.
template <int OPERATIONS>
__global__ void mixed(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float input = x[i];
  float value = input;
#pragma unroll
  for (int step = 0; step < OPERATIONS; ++step) value = value * input + 0.25f;
  y[i] = fminf(fabsf(value), 4.0f);
}

// Shared, constant and local memory, shuffles and barriers

const int TILE = 2048;

__device__ void fill_tile(float* tile) {
  for (int k = threadIdx.x; k < TILE; k += blockDim.x) tile[k] = 0.0f;
  __syncthreads();
}

// Each load from shared memory feeds FMAS multiply-adds.
template <int STRIDE, int FMAS>
__global__ void shared_loads(PARAMETERS) {
  __shared__ float tile[TILE];
  fill_tile(tile);
  const volatile float* column = tile + threadIdx.x % 32 * STRIDE;
  float sums[FMAS] = {};
#pragma unroll 1
  for (int step = 0; step < count; step += 16) {
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      float value = column[k * 33];
#pragma unroll
      for (int j = 0; j < FMAS; ++j) sums[j] = value * (j + 2.0f) + sums[j];
    }
  }
  float sum = 0.0f;
  for (int j = 0; j < FMAS; ++j) sum += sums[j];
  keep(x, y, THREAD_INDEX, sum);
}

__global__ void shared_chase(PARAMETERS) {
  __shared__ float tile[TILE];
  fill_tile(tile);
  int offset = 0;
#pragma unroll 8
  for (int step = 0; step < count; ++step) offset = __float_as_int(tile[threadIdx.x + offset]);
  keep(x, y, THREAD_INDEX, __int_as_float(offset));
}

__global__ void shuffles(PARAMETERS) {
  float value = threadIdx.x;
#pragma unroll 8
  for (int step = 0; step < count; ++step) value += __shfl_xor_sync(~0u, value, 1);
  keep(x, y, THREAD_INDEX, value);
}

// Each round has a barrier, and two if threads also exchange a value through shared memory.
template <bool EXCHANGES>
__global__ void barriers(PARAMETERS) {
  __shared__ float tile[1024];
  float value = threadIdx.x;
#pragma unroll 4
  for (int step = 0; step < count; ++step) {
    if (EXCHANGES) tile[threadIdx.x] = value;
    __syncthreads();
    if (EXCHANGES) {
      value += tile[threadIdx.x ^ 1];
      __syncthreads();
    } else {
      value = value * 0.5f + 0.25f;
    }
  }
  keep(x, y, THREAD_INDEX, value);
}

// A block alternates between loading a tile and computing on it, with barriers in between.
template <int READS>
__global__ void phases(PARAMETERS) {
  __shared__ float tile[1024];
  int i = THREAD_INDEX;
  float sum = 0.0f;
#pragma unroll 1
  for (int step = 0; step < count; ++step) {
    tile[threadIdx.x] = x[(step * n + i) & (size - 1)];
    __syncthreads();
#pragma unroll
    for (int k = 1; k <= READS; ++k) sum += tile[threadIdx.x ^ k];
    __syncthreads();
  }
  y[i] = sum;
}

__global__ void local_array(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  float values[16] = {};
  // The lanes of a warp use the same element if `size` is 0, and different ones otherwise.
#pragma unroll 4
  for (int step = 0; step < count; ++step) values[(step * count + i * size) % 13] += 1.0f;
  keep(x, y, i, values[count % 16]);
}

__constant__ float table[1024] = {1.0f};

// The lanes of a warp read `size` different elements.
__global__ void constant_loads(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n) return;
  const float* column = table + (i & (size - 1));
  float sum = 1.0f;
#pragma unroll 8
  for (int step = 0; step < count; ++step) sum += column[step];
  keep(x, y, i, sum);
}

// Atomics

// Every `count`th thread adds 1 to one of `size` counters.
template <class T, bool IS_RANDOM>
__global__ void global_atomics(PARAMETERS) {
  int i = THREAD_INDEX;
  if (i >= n || i & (count - 1)) return;
  if (i == 0) y[size] = x[0];
  atomicAdd((T*)y + (IS_RANDOM ? shuffled(i, 1 << 30) >> 6 : i) % size, T(1));
}

template <class T>
__global__ void shared_atomics(PARAMETERS) {
  __shared__ float tile[TILE];
  fill_tile(tile);
  int bin = (shuffled(threadIdx.x, 1 << 30) >> 6) % size;
#pragma unroll 4
  for (int step = 0; step < count; ++step) atomicAdd((T*)tile + bin + step, T(1));
  __syncthreads();
  keep(x, y, THREAD_INDEX, tile[threadIdx.x]);
}
