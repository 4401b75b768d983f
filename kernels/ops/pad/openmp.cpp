// Each output row is its left edge repeated, a copy of the input row, and its right edge repeated.
#include "ranges.h"

struct Axis {
  i64 out, in, before;
  i64 source(i64 position) const { return std::clamp(position - before, i64(0), in - 1); }
};

template <class T>
struct Pad {
  Ranges ranges;
  const T* in;
  T* out;
  Axis depth, height, width;
};

template <class T>
void pad(const Pad<T>* call) {
  const Axis depth = call->depth, height = call->height, width = call->width;
  write_ranges(call->ranges, [=](i64 begin, i64 end) {
    i64 sheet = begin / width.out / height.out, y = begin / width.out % height.out;
    i64 plane = sheet / depth.out, z = sheet % depth.out;
    for_each_row(begin, end, width.out, [&](i64 row, i64 from, i64 to) {
      i64 source = (plane * depth.in + depth.source(z)) * height.in + height.source(y);
      const T* in = call->in + source * width.in;
      T* out = call->out + row * width.out;
      i64 left = std::clamp(width.before, from, to);
      i64 right = std::clamp(width.before + width.in, left, to);
      std::fill(out + from, out + left, in[0]);
      std::memcpy(out + left, in + width.source(left), (right - left) * sizeof(T));
      std::fill(out + right, out + to, in[width.in - 1]);
      if (++y == height.out) y = 0, ++z;
      if (z == depth.out) z = 0, ++plane;
    });
  });
}
