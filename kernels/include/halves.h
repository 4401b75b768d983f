// Half conversions in plain C++, for finite values: not every CPU compiler has a half type.
#pragma once
#include <cmath>
#include <cstring>

#include "types.h"

template <class To, class From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline float widen(bf16 value) { return same_bits<float>(u32(value.bits) << 16); }
inline void narrow(float value, bf16& half) { half.bits = round_to_bf16(same_bits<u32>(value)); }

// The two formats' exponents are biased 112 apart. Scaling by that also gets subnormals right.
inline float widen(f16 value) {
  u32 sign = u32(value.bits & 0x8000) << 16, rest = u32(value.bits & 0x7fff) << 13;
  return same_bits<float>(sign | rest) * 0x1p112f;
}

inline void narrow(float value, f16& half) {
  u32 sign = same_bits<u32>(value) >> 16 & 0x8000;
  u32 rest = same_bits<u32>(std::fabs(value) * 0x1p-112f);
  half.bits = sign | (rest + 0xfff + (rest >> 13 & 1)) >> 13;
}
