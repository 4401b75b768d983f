// Element types, shared by GPU and CPU kernels.
#pragma once
#ifdef __CUDACC__
#define ANY_DEVICE __device__ inline
#else
#define ANY_DEVICE inline
#endif

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

// Arithmetic is done in float, or in double for double. `widen` and `narrow` convert.
ANY_DEVICE float widen(float value) { return value; }
ANY_DEVICE double widen(double value) { return value; }
ANY_DEVICE void narrow(float value, float& result) { result = value; }
ANY_DEVICE void narrow(double value, double& result) { result = value; }

// To nearest, ties to even.
ANY_DEVICE u16 round_to_bf16(u32 bits) { return (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }
