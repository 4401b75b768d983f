// Shuffles, votes, matches, reductions and counting barriers.
#include "case.cuh"

template <class T> __device__ void shuffle_all_ways(Case& test, T value, int amount, int width) {
    test.put(__shfl_sync(FULL, value, amount, width));
    test.put(__shfl_up_sync(FULL, value, amount, width));
    test.put(__shfl_down_sync(FULL, value, amount, width));
    test.put(__shfl_xor_sync(FULL, value, amount, width));
}

KERNEL(shuffle_by_uniform_amounts) {
    for (int width = 1; width <= 32; width *= 2) {
        for (int amount : {0, 1, 5, 16, 31, 33}) shuffle_all_ways(test, test.thread, amount, width);
    }
}

KERNEL(shuffle_by_varying_amounts) {
    for (int width = 1; width <= 32; width *= 2) {
        shuffle_all_ways(test, test.thread, test.input<int>(1), width);
    }
}

KERNEL(shuffle_other_types) {
    shuffle_all_ways(test, test.input<double>(0), 3, 32);
    shuffle_all_ways(test, test.input<float>(0), 3, 16);
    shuffle_all_ways(test, test.input<__half>(0), 3, 8);
}

#define SHUFFLE_WITH_PREDICATE(mode)                                                   \
    asm volatile("{ .reg .pred p; shfl.sync." mode ".b32 %0|p, %2, %3, %4, -1;"        \
                 "selp.b32 %1, 1, 0, p; }"                                             \
                 : "=r"(value), "=r"(in_range)                                         \
                 : "r"(test.thread), "r"(test.input<int>(1)), "r"(bounds));            \
    test.put(value);                                                                   \
    test.put(in_range)

KERNEL(shuffle_with_predicate) {
    int value, in_range;
    for (int bounds : {0x001f, 0x0000, 0x181f, 0x1800, 0x100b, test.input<int>(2)}) {
        SHUFFLE_WITH_PREDICATE("idx");
        SHUFFLE_WITH_PREDICATE("up");
        SHUFFLE_WITH_PREDICATE("down");
        SHUFFLE_WITH_PREDICATE("bfly");
    }
}

// Each lane reads only from lanes in its mask, because anything else is undefined.
KERNEL(shuffle_with_partial_masks) {
    if (test.lane < 16) {
        test.put(__shfl_sync(0xffff, test.thread, 7));
        test.put(__shfl_up_sync(0xffff, test.thread, 2));
        test.put(__shfl_down_sync(0xffff, test.thread, 2, 16));
    } else if (test.lane % 2) {
        test.put(__shfl_xor_sync(0xaaaa0000, test.thread, 6));
    }
    test.row = 3;
    test.put(__shfl_xor_sync(0xffu << (test.lane & 24), test.thread, 5));
}

__device__ void vote_all_ways(Case& test, unsigned mask, bool predicate) {
    test.put(__ballot_sync(mask, predicate));
    test.put(__all_sync(mask, predicate));
    test.put(__any_sync(mask, predicate));
    test.put(__uni_sync(mask, predicate));
}

__device__ void match_all_ways(Case& test, unsigned mask, u64 key) {
    int all_equal;
    test.put(__match_any_sync(mask, (unsigned)key));
    test.put(__match_any_sync(mask, key));
    test.put(__match_all_sync(mask, (unsigned)key, &all_equal));
    test.put(all_equal);
    test.put(__match_all_sync(mask, key, &all_equal));
    test.put(all_equal);
}

__device__ void reduce_all_ways(Case& test, unsigned mask, unsigned value) {
    test.put(__reduce_add_sync(mask, value));
    test.put(__reduce_min_sync(mask, value));
    test.put(__reduce_max_sync(mask, value));
    test.put(__reduce_add_sync(mask, (int)value));
    test.put(__reduce_min_sync(mask, (int)value));
    test.put(__reduce_max_sync(mask, (int)value));
    test.put(__reduce_and_sync(mask, value | 0x0f0f0f0f));
    test.put(__reduce_or_sync(mask, value & 0x0f0f0f0f));
    test.put(__reduce_xor_sync(mask, value));
}

// Calls a function with the whole warp, with each quarter at once, and with scattered lanes.
template <class Function> __device__ void with_each_mask(Case& test, Function function) {
    function(FULL);
    function(0xffu << (test.lane & 24));
    constexpr unsigned scattered = 0x9b30f0c6;
    if (scattered >> test.lane & 1) function(scattered);
}

KERNEL(vote) {
    with_each_mask(test, [&](unsigned mask) {
        vote_all_ways(test, mask, test.input<int>(0) & 1);
        vote_all_ways(test, mask, test.thread < 44);
        vote_all_ways(test, mask, !(test.thread < 44));
    });
}

KERNEL(match) {
    with_each_mask(test, [&](unsigned mask) {
        match_all_ways(test, mask, test.input<u64>(0) & 0x100000003);
        match_all_ways(test, mask, (u64)(test.thread / 44) << 32);
    });
}

KERNEL(reduce) {
    with_each_mask(test, [&](unsigned mask) { reduce_all_ways(test, mask, test.input<int>(0)); });
}

KERNEL(active_lanes) {
    test.put(__activemask());
    if (test.thread % 5 == 0) return;
    test.put(__ballot_sync(FULL, true));
}

KERNEL(counting_barriers) {
    for (int predicate : {test.input<int>(0) & 1, (int)blockIdx.x, (int)(test.thread != 70)}) {
        test.put(__syncthreads_count(predicate));
        test.put(__syncthreads_and(predicate));
        test.put(__syncthreads_or(predicate));
        test.put(__syncthreads_or(!predicate));
    }
}
