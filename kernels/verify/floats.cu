// Local scales, comparing under them, and generating inputs. Only users' code needs these.
#include "check.cuh"

// Each warp takes whole windows of `window` elements.
#define FOR_EACH_WINDOW(w, n, window)                                                   \
  for (i64 w = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / 32; w * (window) < (n); \
       w += i64(gridDim.x) * blockDim.x / 32)
#define FOR_EACH_IN_WINDOW(k, w, n, window) \
  for (u32 k = threadIdx.x % 32; k < (window) && (w) * (window) + k < (n); k += 32)

template <class T>
__device__ T warp_sum(T value) {
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

__device__ void store_maximum(u64* place, u64 value) {
  if (value > *place) atomicMax(place, value);
}

template <class T>
__device__ void store_rounded(T* place, double value) {
  if constexpr (sizeof(T) == 2) narrow(float(value), *place);
  else *place = T(value);
}

// `Tolerance` and `LocalScale` in arrays.py.
struct Tolerance {
  double atol, rtol, group_rtol, floor;
  const double *window_scales, *column_factors;
  u64 window, columns, min_counted;
};

template <class Word, class T>
__global__ void compare_locally(const Word* __restrict__ out, const Word* __restrict__ reference,
                                i64 n, Tolerance tolerance, u32* column_counts,
                                Differences* total) {
  const u32 window = tolerance.window, columns = tolerance.columns;
  Tally tally;
  double largest = 0, gain = 0, offset = 0, weight = 0;
  u64 counted = 0, worst_window = 0;
  FOR_EACH_WINDOW(w, n, window) {
    const u32 first_column = w * window % columns;
    double window_error = 0;
    u32 window_count = 0;
    FOR_EACH_IN_WINDOW(k, w, n, window) {
      const i64 i = w * window + k;
      const u32 column = (first_column + k) % columns;
      const Word word = out[i], expected_word = reference[i];
      const double value = value_of<T>(word), expected = value_of<T>(expected_word);
      const double size = fabs(expected), error = value - expected;
      const double scale =
          fmax(tolerance.window_scales[w] * tolerance.column_factors[column], tolerance.floor);
      const double allowed = tolerance.atol + tolerance.rtol * size + tolerance.rtol * scale;
      const bool is_poison = word == Word(~expected_word);
      if (word != expected_word && (is_poison || !tally.is_close(value, expected, allowed)))
        tally.add_wrong(i, is_poison, isnan(value));
      if (is_poison || !isfinite(error) || (error == 0 && size == 0)) continue;

      const double inverse = 1 / (size / 2 + scale / 2);
      const double relative = fmin(fmax(fabs(error) - tolerance.atol, 0.0) * inverse, 1e30);
      const double signed_relative = copysign(relative, error);
      largest = fmax(largest, relative);
      gain += expected > 0 ? signed_relative : expected < 0 ? -signed_relative : 0;
      offset += signed_relative;
      weight += size * inverse;
      window_error += relative;
      window_count += 1;
      if (relative > tolerance.group_rtol) {
        const u64 count = atomicAdd(&column_counts[column], 1u) + 1;
        store_maximum(&total->worst_column, count << 32 | column);
      }
    }
    counted += window_count;
    const float mean =
        warp_sum(window_error) / max(u64(warp_sum(window_count)), tolerance.min_counted);
    worst_window = max(worst_window, u64(__float_as_uint(mean)) << 32 | u64(w));
  }
  tally.add_to(total);
  store_maximum(&total->largest_relative_error, __double_as_longlong(largest));
  gain = warp_sum(gain);
  offset = warp_sum(offset);
  weight = warp_sum(weight);
  counted = warp_sum(counted);
  if (threadIdx.x % 32 != 0 || counted == 0) return;
  store_maximum(&total->worst_window, worst_window);
  atomicAdd(&total->gain, gain);
  atomicAdd(&total->offset, offset);
  atomicAdd(&total->weight, weight);
  atomicAdd(&total->counted, counted);
}

// `MagnitudeRequest` in checker.py.
struct MagnitudeRequest {
  u64 window, columns, window_step;
  double ignored, weight, resolution;
};

// Returns 0 for an element that is left out.
__device__ double magnitude_of(double expected, double perturbed, const MagnitudeRequest& request) {
  const double size = fabs(expected);
  if (!isfinite(size) || size == 0 || size == request.ignored) return 0;
  const double moved = fabs(perturbed - expected);
  const double sensitivity = request.weight * (moved - request.resolution * size);
  return isfinite(sensitivity) ? fmax(size, sensitivity) : size;
}

// `sums` receives the five arrays of `Magnitudes`, one after another. It starts as zeros.
template <class T>
__global__ void magnitudes(const T* __restrict__ reference, const T* __restrict__ perturbed, i64 n,
                           MagnitudeRequest request, double* sums) {
  const u32 window = request.window, columns = request.columns;
  const i64 windows = (n + window - 1) / window, windows_per_run = (columns + window - 1) / window;
  double *column_counts = sums + 3 * windows, *column_ratios = column_counts + columns;
  FOR_EACH_WINDOW(w, n, window) {
    double count = 0, reference_sum = 0, magnitude_sum = 0;
    FOR_EACH_IN_WINDOW(k, w, n, window) {
      const double expected = widen(reference[w * window + k]);
      const double magnitude = magnitude_of(expected, widen(perturbed[w * window + k]), request);
      if (magnitude == 0) continue;
      count += 1;
      reference_sum += fabs(expected);
      magnitude_sum += magnitude;
    }
    count = warp_sum(count);
    const double mean_reference = warp_sum(reference_sum) / fmax(count, 1.0);
    const double mean_magnitude = warp_sum(magnitude_sum) / fmax(count, 1.0);
    if (threadIdx.x % 32 == 0) {
      sums[w] = count;
      sums[windows + w] = mean_reference;
      sums[2 * windows + w] = mean_magnitude;
    }
    if (w / windows_per_run % request.window_step != 0) continue;
    FOR_EACH_IN_WINDOW(k, w, n, window) {
      const i64 i = w * window + k;
      const double magnitude = magnitude_of(widen(reference[i]), widen(perturbed[i]), request);
      if (magnitude == 0) continue;
      atomicAdd(&column_counts[i % columns], 1.0);
      atomicAdd(&column_ratios[i % columns], magnitude / mean_magnitude);
    }
  }
}

template <class T>
__global__ void count_non_finite(const T* values, i64 n, u64* counts) {
  u64 nans = 0, infinities = 0;
  FOR_EACH(i, n) {
    nans += isnan(widen(values[i]));
    infinities += isinf(widen(values[i]));
  }
  if (nans) atomicAdd(&counts[0], nans);
  if (infinities) atomicAdd(&counts[1], infinities);
}

// SplitMix64's output function: 64 random bits for each seed and index.
__device__ u64 random_bits(u64 seed, i64 index) {
  u64 bits = (seed << 40) + index + 1;
  bits *= 0x9E3779B97F4A7C15ull;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
  return bits ^ bits >> 31;
}

// In (0, 1).
__device__ double unit_interval(u32 bits) { return (bits + 0.5) / 4294967296.0; }

enum Kind { NORMAL, HALF_NORMAL, UNIFORM };

template <class T>
__global__ void fill_random(T* out, i64 n, int kind, double offset, double scale, u64 seed) {
  FOR_EACH(i, n) {
    const u64 bits = random_bits(seed, i);
    double sample = unit_interval(bits);
    if (kind != UNIFORM) {  // by the Box-Muller transform
      const float radius = __fsqrt_rn(fabsf(2 * __logf(sample)) + 1e-9f);
      // A product in double precision fills the low bits of a double too.
      sample = double(radius) * __cosf(6.2831853f * float(unit_interval(bits >> 32)));
    }
    store_rounded(&out[i], offset + scale * (kind == HALF_NORMAL ? fabs(sample) : sample));
  }
}

template <class T>
__global__ void perturb(const T* source, T* target, i64 n, double step, double share, u64 seed) {
  FOR_EACH(i, n) {
    const double value = widen(source[i]), draw = unit_interval(random_bits(seed, i));
    T moved;
    store_rounded(&moved, value * (draw < share / 2 ? 1 - step : 1 + step));
    const bool crosses_one = (fabs(double(widen(moved))) < 1) != (fabs(value) < 1);
    const bool is_moved = draw < share && isfinite(value) && value != trunc(value) && !crosses_one;
    target[i] = is_moved ? moved : source[i];
  }
}

enum FloatType { FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

template <class T>
__global__ void convert(const void* source, int source_type, T* target, i64 n, double factor) {
  FOR_EACH(i, n) {
    const double value = source_type == FLOAT16    ? widen(static_cast<const f16*>(source)[i])
                         : source_type == BFLOAT16 ? widen(static_cast<const bf16*>(source)[i])
                         : source_type == FLOAT32  ? static_cast<const float*>(source)[i]
                                                   : static_cast<const double*>(source)[i];
    store_rounded(&target[i], factor * value);
  }
}
