// V elements that move as one, and the ways to fill them.
#pragma once
#include "intrinsics.cuh"

template <class T, bool Packed> struct WordFor { using type = T; };
template <class T> struct WordFor<T, true> { using type = u32; };

// Small elements are packed into 32-bit words, or each would take a register of its own.
template <class T, int V>
struct alignas(sizeof(T) * V) Vector {
  static constexpr bool packed = sizeof(T) < 4 && sizeof(T) * V >= 4;
  using Word = typename WordFor<T, packed>::type;
  static constexpr int per_word = sizeof(Word) / sizeof(T), words = V / per_word;
  Word word[words];
};

// One element at a time: element(0), element(1), ...
template <class T, int V, class Element>
__device__ Vector<T, V> gather(Element element) {
  using Result = Vector<T, V>;
  Result result{};
#pragma unroll
  for (int k = 0; k < V; ++k) {
    typename Result::Word value = element(k);
    result.word[k / Result::per_word] |= value << (k % Result::per_word * 8 * sizeof(T));
  }
  return result;
}

template <class T, int V>
__device__ Vector<T, V> repeated(T value) {
  Vector<T, V> result;
  for (auto& word : result.word) word = value * (~0u / T(~0u));
  return result;
}

// A gather in few registers, for a path that is seldom taken. The elements must be small.
template <class T, int V, class Element>
__device__ Vector<T, V> gather_slowly(Element element) {
  Vector<T, V> result{};
#pragma unroll 1
  for (int k = 0; k < V; ++k) {
    const u32 value = element(k);
#pragma unroll
    for (int w = 0; w < result.words; ++w) {
      u32 next = w + 1 < result.words ? result.word[w + 1] : value;
      result.word[w] = funnel_shift(result.word[w], next, 8 * sizeof(T));
    }
  }
  return result;
}

// Whether `load_vector` stays inside a tensor with this many elements before and from `source`.
template <class T, int V, class Index>
__device__ bool can_load_vector(const T* source, Index before, Index from) {
  bool reads_around = Vector<T, V>::packed && u64(source) % 4 != 0;
  return reads_around ? before >= 3 && from >= V + 3 : from >= V;
}

// Small elements at any address. A misaligned load would fault, so it is never issued: the aligned
// words around them, up to 3 bytes more each way, are loaded instead and shifted into place.
template <class T, int V>
__device__ Vector<T, V> load_shifted(const T* source) {
  u32 skew = u64(source) % 4;
  const u32* words = reinterpret_cast<const u32*>(source - skew / sizeof(T));
  Vector<T, V> result;
#pragma unroll
  for (int k = 0; k < result.words; ++k) {
    u32 next = k + 1 < result.words || skew ? words[k + 1] : 0;
    result.word[k] = funnel_shift(words[k], next, 8 * skew);
  }
  return result;
}

// Neighbouring elements at any address.
template <class T, int V>
__device__ Vector<T, V> load_vector(const T* source) {
  using Result = Vector<T, V>;
  if (u64(source) % sizeof(Result) == 0) return *reinterpret_cast<const Result*>(source);
  if constexpr (Result::packed) return load_shifted<T, V>(source);
  else return gather<T, V>([&](int k) { return source[k]; });
}

// Of small elements: the first `count` of one vector, and then the rest of another. Where rows are
// short, every warp holds a row's end, and this costs it far less than a gather.
template <class T, int V, class Index>
__device__ Vector<T, V> spliced(Vector<T, V> first, Index count, Vector<T, V> rest) {
  const int bits = int(max(min(count, Index(V)), Index(0)) * 8 * sizeof(T));
#pragma unroll
  for (int k = 0; k < first.words; ++k) {
    u32 mask = low_bits(bits - 32 * k);
    first.word[k] = (first.word[k] & mask) | (rest.word[k] & ~mask);
  }
  return first;
}
