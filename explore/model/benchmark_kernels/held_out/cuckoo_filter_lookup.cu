// Tests whether each key may be in a cuckoo filter. A key has two candidate buckets, each of which
// holds four 8-bit fingerprints.
__device__ unsigned mix_bits(unsigned x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

__device__ bool contains(uchar4 bucket, unsigned tag) {
  return bucket.x == tag || bucket.y == tag || bucket.z == tag || bucket.w == tag;
}

__global__ void cuckoo_filter_lookup(const unsigned* __restrict__ keys,
                                     const uchar4* __restrict__ fingerprints, unsigned char* found,
                                     unsigned buckets, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned hash = mix_bits(keys[i]);
  unsigned tag = max(hash >> 24, 1u);
  unsigned first = hash & (buckets - 1);
  unsigned second = (first ^ mix_bits(tag)) & (buckets - 1);
  found[i] = contains(fingerprints[first], tag) || contains(fingerprints[second], tag);
}
