// Sub-word and vector loads and stores in each state space, and the packing forms of `mov`.
#include "case.cuh"

template <class T> __device__ void load_and_extend(Case& test, const void* word) {
    T value = ((const T*)word)[test.thread % (8 / sizeof(T))];
    test.put((long long)value);
    test.put((int)value >> 1);
}

__device__ void load_sub_words(Case& test, const void* word) {
    load_and_extend<signed char>(test, word);
    load_and_extend<unsigned char>(test, word);
    load_and_extend<short>(test, word);
    load_and_extend<unsigned short>(test, word);
    load_and_extend<int>(test, word);
    load_and_extend<unsigned>(test, word);
}

KERNEL(load_global_sub_words) {
    load_sub_words(test, &test.inputs[test.thread]);
    test.put((int)__ldg((const signed char*)test.inputs + test.thread));
    test.put((int)__ldcs((const short*)test.inputs + test.thread));
}

KERNEL(load_shared_sub_words) {
    __shared__ u64 words[64];
    words[threadIdx.x] = test.input<u64>(0);
    __syncthreads();
    load_sub_words(test, &words[63 - threadIdx.x]);
}

KERNEL(load_local_sub_words) {
    u64 words[3] = {test.input<u64>(0), test.input<u64>(1), test.input<u64>(2)};
    load_sub_words(test, &words[test.thread % 3]);
}

__constant__ u64 constant_words[3] = {0x80ff7f0180017fff, 0x0123456789abcdef, 0xfedcba9876543210};

KERNEL(load_constant_sub_words) { load_sub_words(test, &constant_words[test.thread % 3]); }

// Overwrites part of a word. The rest must keep its value.
template <class T> __device__ void store_sub_word(Case& test) {
    __shared__ u64 words[64];
    int part = test.thread % (8 / sizeof(T));
    u64* global = test.reserve<u64>();
    *global = test.input<u64>(0);
    words[threadIdx.x] = test.input<u64>(0);
    __syncthreads();
    ((T*)global)[part] = (T)test.input<u64>(1);
    ((T*)&words[threadIdx.x])[part] = (T)test.input<u64>(1);
    __syncthreads();
    test.put(words[threadIdx.x]);
}

KERNEL(store_sub_words) {
    store_sub_word<char>(test);
    store_sub_word<short>(test);
    store_sub_word<int>(test);
}

template <class Vector> __device__ Vector swap_first_two(Vector vector) {
    auto first = vector.x;
    vector.x = vector.y;
    vector.y = first;
    return vector;
}

// Moves a vector from global memory, through another thread's shared memory, to two output rows.
template <class Vector> __device__ void move_vector(Case& test) {
    __shared__ Vector staged[64];
    Vector loaded = ((const Vector*)test.inputs)[test.thread];
    staged[threadIdx.x] = swap_first_two(loaded);
    __syncthreads();
    Vector mirrored = staged[63 - threadIdx.x];
    mirrored.x = loaded.x;
    ((Vector*)&test.outputs[test.row * THREADS])[test.thread] = mirrored;
    test.row += 2;
    test.put(loaded.y);
}

KERNEL(move_vectors) {
    move_vector<char2>(test);
    move_vector<char4>(test);
    move_vector<uchar4>(test);
    move_vector<short2>(test);
    move_vector<ushort4>(test);
    move_vector<int2>(test);
    move_vector<int4>(test);
    move_vector<float2>(test);
    move_vector<float4>(test);
    move_vector<double2>(test);
    move_vector<longlong2>(test);
}

KERNEL(extend_vector_elements) {
    char4 bytes = ((const char4*)test.inputs)[test.thread];
    short2 shorts = ((const short2*)test.inputs)[test.thread];
    test.put(bytes.x + 3 * bytes.y + 5 * bytes.z + 7 * bytes.w);
    test.put((long long)shorts.x - shorts.y);
}

KERNEL(pack_and_unpack) {
    u64 word = test.input<u64>(0);
    unsigned low, high, packed;
    unsigned short a, b, c, d;
    asm("mov.b64 {%0, %1}, %2;" : "=r"(low), "=r"(high) : "l"(word));
    test.put(low);
    test.put(high);
    asm("mov.b64 {%0, %1, %2, %3}, %4;" : "=h"(a), "=h"(b), "=h"(c), "=h"(d) : "l"(word));
    asm("mov.b64 %0, {%1, %2, %3, %4};" : "=l"(word) : "h"(c), "h"(a), "h"(d), "h"(b));
    test.put(word);
    asm("mov.b32 {%0, %1}, %2;" : "=h"(a), "=h"(b) : "r"(high));
    asm("mov.b32 %0, {%1, %2};" : "=r"(packed) : "h"(b), "h"(a));
    test.put(packed);
    asm("mov.b32 {_, %0}, %1;" : "=h"(a) : "r"(low));
    test.put(a);
    asm("{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, %1; mov.b32 %0, {d, a, c, b}; }"
        : "=r"(packed)
        : "r"(low));
    test.put(packed);
    test.put(__hiloint2double(low, high));
    test.put(__double2hiint(test.input<double>(1)));
    test.put(__lowhigh2highlow(test.input<__half2>(1)));
}
