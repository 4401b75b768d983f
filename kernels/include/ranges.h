// The loop behind every CPU kernel: each thread takes one contiguous range of the output.
#pragma once
#include <algorithm>
#include <cstring>

#include "types.h"

struct Ranges {
  i64 elements, threads;
};

template <class Write>
void write_ranges(Ranges ranges, Write write) {
  // Even an unused parallel region costs a few hundred nanoseconds.
  if (ranges.threads == 1) return write(0, ranges.elements);
  i64 size = (ranges.elements + ranges.threads - 1) / ranges.threads;
#pragma omp parallel for num_threads(ranges.threads) schedule(static, 1)
  for (i64 thread = 0; thread < ranges.threads; ++thread) {
    i64 begin = thread * size, end = std::min(begin + size, ranges.elements);
    if (begin < end) write(begin, end);
  }
}

// Cuts a range of the output at its row ends: write(row, first column, column past the last).
template <class Write>
void for_each_row(i64 begin, i64 end, i64 width, Write write) {
  for (i64 row = begin / width, from = begin % width; row * width < end; ++row, from = 0)
    write(row, from, std::min(width, end - row * width));
}
