// Encrypts a buffer with the ChaCha20 stream cipher, 64 bytes per thread.
__device__ unsigned rotate(unsigned v, int bits) { return v << bits | v >> (32 - bits); }

__device__ void quarter_round(unsigned& a, unsigned& b, unsigned& c, unsigned& d) {
  a += b;
  d = rotate(d ^ a, 16);
  c += d;
  b = rotate(b ^ c, 12);
  a += b;
  d = rotate(d ^ a, 8);
  c += d;
  b = rotate(b ^ c, 7);
}

__global__ void chacha20_encrypt(const uint4* __restrict__ plain, const unsigned* __restrict__ key,
                                 const unsigned* __restrict__ nonce, uint4* cipher, int chunks) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= chunks) return;
  unsigned start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574}, s[16];
  for (int j = 0; j < 8; j++) start[4 + j] = key[j];
  start[12] = i;
  for (int j = 0; j < 3; j++) start[13 + j] = nonce[j];
  for (int j = 0; j < 16; j++) s[j] = start[j];
  for (int round = 0; round < 10; round++) {
#pragma unroll
    for (int j = 0; j < 4; j++) quarter_round(s[j], s[4 + j], s[8 + j], s[12 + j]);
#pragma unroll
    for (int j = 0; j < 4; j++)
      quarter_round(s[j], s[4 + (j + 1) % 4], s[8 + (j + 2) % 4], s[12 + (j + 3) % 4]);
  }
  for (int j = 0; j < 16; j++) s[j] += start[j];
#pragma unroll
  for (int j = 0; j < 4; j++) {
    uint4 v = plain[4 * i + j];
    cipher[4 * i + j] =
        make_uint4(v.x ^ s[4 * j], v.y ^ s[4 * j + 1], v.z ^ s[4 * j + 2], v.w ^ s[4 * j + 3]);
  }
}
