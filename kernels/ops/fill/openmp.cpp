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
    std::fill(call->out + begin, call->out + end, T(call->value));
  });
}
