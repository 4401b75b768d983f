// So little work per element that the cost of waking threads decides everything.
#include "ranges.h"

template <class T>
struct Fill {
  Ranges ranges;
  T* out;
  u64 value;
};

template <class T>
void fill(const Fill<T>* call) {
  write_ranges(call->ranges, [=](i64 begin, i64 end) {
    T *out = call->out, value = call->value;
    // With one vector store a turn, the loop's branch would set the pace.
#pragma GCC unroll 8
    for (i64 i = begin; i < end; ++i) out[i] = value;
  });
}
