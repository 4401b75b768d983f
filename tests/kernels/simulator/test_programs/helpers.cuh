#pragma once
#include <cstdio>

// Prints the name of a call's status, and clears the last error.
#define SHOW(call) (printf("%s\n", cudaGetErrorName(call)), cudaGetLastError())

inline void free_twice(void* memory) {
  cudaFree(memory);
  SHOW(cudaFree(memory));  // second free
}
