// Poisoning and checking an output where it lies: reading it back would cost a hundred launches.
#include "intrinsics.cuh"

struct Mismatch {
  u64 wrong, unwritten, first_wrong_inverted, guard_bytes;  // inverted, so that all start at 0
  u64 largest_error;  // a double's bits, which order as a positive double does
};

#define FOR_EACH(i, n)                                             \
  for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < n; \
       i += i64(gridDim.x) * blockDim.x)

template <class Word>
__global__ void poison(Word* __restrict__ out, const Word* __restrict__ reference, i64 n) {
#pragma unroll 4
  FOR_EACH(i, n) out[i] = ~reference[i];
}

template <class T, class Word>
__device__ double value_of(Word word) {
  T value;
  memcpy(&value, &word, sizeof value);
  return widen(value);
}

__device__ bool is_close(double got, double due, double tolerance, double relative, double& worst) {
  if (isnan(due)) return isnan(got);
  if (isfinite(due) && isfinite(got)) worst = fmax(worst, fabs(got - due));
  return isfinite(due) && fabs(got - due) <= tolerance + relative * fabs(due);
}

// With no tolerance, T is not used: the bits must match.
template <class Word, class T>
__global__ void compare(const Word* __restrict__ out, const Word* __restrict__ reference, i64 n,
                        double tolerance, double relative, Mismatch* mismatch) {
  u64 wrong = 0, unwritten = 0, first = ~0ull;
  double worst = 0;
  FOR_EACH(i, n) {
    Word got = out[i], due = reference[i];
    if (got == due) continue;
    if constexpr (sizeof(T) == sizeof(Word))
      if (tolerance + relative > 0 && got != Word(~due) &&
          is_close(value_of<T>(got), value_of<T>(due), tolerance, relative, worst))
        continue;
    if (wrong++ == 0) first = i;
    unwritten += got == Word(~due);
  }
  if (worst > 0) atomicMax(&mismatch->largest_error, u64(__double_as_longlong(worst)));
  if (wrong == 0) return;
  atomicAdd(&mismatch->wrong, wrong);
  atomicAdd(&mismatch->unwritten, unwritten);
  atomicMax(&mismatch->first_wrong_inverted, ~first);
}

__global__ void check_guard(const u8* guard, i64 n, u8 pattern, Mismatch* mismatch) {
  FOR_EACH(i, n) if (guard[i] != pattern) atomicAdd(&mismatch->guard_bytes, 1ull);
}

// CuPy would take seconds to compile a sum of its own.
__global__ void add_up(const u64* words, i64 n, u64* total) {
  u64 sum = 0;
  FOR_EACH(i, n) sum += words[i];
  if (sum) atomicAdd(total, sum);
}
