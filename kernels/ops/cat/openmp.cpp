// Each thread finds the input at the start of its range, then copies whole pieces from there.
#include "ranges.h"

template <class T>
struct Cat {
  Ranges ranges;
  T* out;
  i64 count;
  i64 table[];  // count + 1 first columns, then count addresses
};

// A very long memcpy takes another route through the C library, which measured about 5% slower.
template <class T>
void copy_elements(T* to, const T* from, i64 length) {
  constexpr i64 piece = 256 * 1024 / sizeof(T);
  for (i64 done = 0; done < length; done += piece)
    std::memcpy(to + done, from + done, std::min(piece, length - done) * sizeof(T));
}

template <class T>
void cat(const Cat<T>* call) {
  const i64 *start = call->table, *address = start + call->count + 1;
  const i64 out_width = start[call->count];
  write_ranges(call->ranges, [=](i64 begin, i64 end) {
    for_each_row(begin, end, out_width, [=](i64 row, i64 from, i64 to) {
      i64 input = from == 0 ? 0 : std::upper_bound(start, address, from) - start - 1;
      for (; from < to; from = start[++input]) {
        i64 width = start[input + 1] - start[input];
        const T* in = reinterpret_cast<const T*>(address[input]) + row * width;
        i64 length = std::min(to, start[input + 1]) - from;
        copy_elements(call->out + row * out_width + from, in + (from - start[input]), length);
      }
    });
  });
}
