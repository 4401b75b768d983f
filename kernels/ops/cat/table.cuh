// The table of cat's inputs, and a cursor that finds the one behind an output position.
#pragma once
#include "divider.cuh"

// One per input that is not empty, and a last one whose `start` is the output's width.
template <class T, class Index>
struct Input {
  const T* data;
  Index start;  // its first column in the output
  int hint;     // of entry k: the input that holds column k << shift
};

// A table that fits travels with the launch. A longer one is uploaded first.
template <class T, class Index, int Capacity>
struct Table {
  Input<T, Index> inputs[Capacity];
};
template <class T, class Index>
struct Table<T, Index, 0> {
  const Input<T, Index>* __restrict__ inputs;
};

template <class T, class Index>
struct Cursor {
  const Input<T, Index>* inputs;
  Index row, offset, width;  // a position in one input, which is rows × width
  int input;
  const T* data;

  __device__ Cursor(const Input<T, Index>* table, int shift, Split<Index> position)
      : inputs(table), row(position.quotient) {
    // The hints leave the binary search a step or two at most, unless many inputs are tiny.
    Index column = position.remainder;
    int low = inputs[column >> shift].hint, high = inputs[(column >> shift) + 1].hint;
    while (low < high) {
      int middle = (low + high + 1) >> 1;
      if (inputs[middle].start <= column) low = middle; else high = middle - 1;
    }
    enter(low);
    offset = column - inputs[low].start;
  }

  __device__ void enter(int next) {
    input = next;
    width = inputs[next + 1].start - inputs[next].start;
    data = in_global_memory(inputs[next].data) + row * width;
    offset = 0;
  }

  // Into the next input, or after the last of `count` into the next row.
  __device__ void move_on(int count) {
    row += input + 1 == count;
    enter(input + 1 == count ? 0 : input + 1);
  }

  __device__ T read(int count) {
    if (offset == width) move_on(count);
    return data[offset++];
  }
};
