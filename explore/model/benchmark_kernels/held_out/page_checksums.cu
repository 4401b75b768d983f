// Computes the CRC-32 of each 2 KiB page, one thread per page. Each block first builds the lookup
// table in shared memory.
constexpr int PAGE_WORDS = 512;

__global__ void page_checksums(const unsigned* __restrict__ data, unsigned* checksums, int pages) {
  __shared__ unsigned table[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) {
    unsigned entry = i;
    for (int bit = 0; bit < 8; bit++) entry = (entry >> 1) ^ (entry & 1 ? 0xedb88320u : 0);
    table[i] = entry;
  }
  __syncthreads();
  int page = blockIdx.x * blockDim.x + threadIdx.x;
  if (page >= pages) return;
  unsigned crc = ~0u;
  for (int word = 0; word < PAGE_WORDS; word++) {
    crc ^= data[page * PAGE_WORDS + word];
    for (int byte = 0; byte < 4; byte++) crc = (crc >> 8) ^ table[crc & 255];
  }
  checksums[page] = ~crc;
}
