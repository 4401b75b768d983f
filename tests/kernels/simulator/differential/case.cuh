// What every differential kernel shares. Each one runs as 2 blocks of 64 threads.
// Both arrays have 8 bytes for each thread in each row. The end of a kernel's name gives the type
// of its inputs, such as `_f32`. Any other ending means integers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

typedef unsigned long long u64;
constexpr int THREADS = 128;
constexpr unsigned FULL = 0xffffffffu;

template <class To, class From> __device__ To bit_cast(From value) {
    To result;
    memcpy(&result, &value, sizeof(To));
    return result;
}

struct Case {
    const u64* inputs;
    u64* outputs;
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    int lane = threadIdx.x % 32;
    int row = 0;

    template <class T> __device__ T input(int index) const {
        return bit_cast<T>(inputs[index * THREADS + thread]);
    }

    // Writes this thread's value in the next row of output.
    template <class T> __device__ void put(T value) {
        u64 bits = 0;
        memcpy(&bits, &value, sizeof(T));
        outputs[row++ * THREADS + thread] = bits;
    }

    // Takes the next row of output, and returns this thread's place in it.
    template <class T> __device__ T* reserve() { return (T*)&outputs[row++ * THREADS + thread]; }
};

#define KERNEL(name)                                                     \
    __device__ __forceinline__ void name##_body(Case& test);             \
    extern "C" __global__ void name(const u64* inputs, u64* outputs) {   \
        Case test{inputs, outputs};                                      \
        name##_body(test);                                               \
    }                                                                    \
    __device__ __forceinline__ void name##_body(Case& test)
