// A pretend GPU that takes commands on stdin and runs a grid one thread after another.
// Every buffer is an exact allocation of its own, so the sanitizers see any access past it.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>
#include <tuple>
#include <vector>

#include "intrinsics.cuh"

inline void receive(void* into, u64 size) {
  if (size && std::fread(into, size, 1, stdin) != 1) std::exit(0);
}

template <class T>
T receive() {
  T value;
  receive(&value, sizeof value);
  return value;
}

inline void send(const void* from, u64 size) {
  std::fwrite(from, size, 1, stdout);
  std::fflush(stdout);
}

template <class T>
T receive_argument() {
  if (u64 size = receive<u64>(); size != sizeof(T)) {
    std::fprintf(stderr, "an argument has %llu bytes but its parameter %zu\n", size, sizeof(T));
    std::exit(1);
  }
  return receive<T>();
}

template <class Step>
void for_each(Dim3& at, Dim3 size, Step step) {
  for (at.z = 0; at.z < size.z; ++at.z)
    for (at.y = 0; at.y < size.y; ++at.y)
      for (at.x = 0; at.x < size.x; ++at.x) step();
}

// A kernel with shared memory has barriers, so each of a block's threads is a real one.
template <class EachBlock, class Run>
void run_together(u64 shared_bytes, EachBlock each_block, Run run) {
  if (posix_memalign(&block_memory, 16, shared_bytes)) std::exit(1);
  pthread_barrier_init(&block_barrier, nullptr, blockDim.x);
  std::vector<std::thread> threads;
  for (u32 x = 0; x < blockDim.x; ++x)
    threads.emplace_back([&, x] {
      threadIdx = {x, 0, 0};
      each_block([&] {
        if (x == 0) std::memset(block_memory, 0xCD, shared_bytes);
        __syncthreads(), run(), __syncthreads();
      });
    });
  for (std::thread& thread : threads) thread.join();
  pthread_barrier_destroy(&block_barrier);
  std::free(block_memory);
}

// Runs the blocks numbered from `first` up to `last`.
inline void run_grid(u64 shared_bytes, u64 first, u64 last, const std::function<void()>& run) {
  auto each_block = [&](auto step) {
    u64 block = 0;
    for_each(blockIdx, gridDim, [&] {
      if (first <= block && block < last) step();
      ++block;
    });
  };
  if (shared_bytes) return run_together(shared_bytes, each_block, run);
  each_block([&] { for_each(threadIdx, blockDim, run); });
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...)) {
  gridDim = receive<Dim3>(), blockDim = receive<Dim3>();
  u64 shared_bytes = receive<u64>(), first = receive<u64>(), last = receive<u64>();
  std::tuple<Parameters...> arguments{receive_argument<Parameters>()...};
  run_grid(shared_bytes, first, last, [&] { std::apply(kernel, arguments); });
}

inline int serve(std::vector<void (*)()> entries) {
  for (std::vector<void*> buffers;;) {
    char command = receive<char>();
    if (command == 'L') entries.at(receive<u64>())();
    if (command == 'A') {
      u64 size = receive<u64>();
      if (posix_memalign(&buffers.emplace_back(), 256, size)) return 1;
      receive(buffers.back(), size);
      send(&buffers.back(), sizeof(void*));
    }
    if (command == 'R') {
      void* address = receive<void*>();
      send(address, receive<u64>());
    }
    if (command == 'F') {
      for (void* buffer : buffers) std::free(buffer);
      buffers.clear();
    }
  }
}
