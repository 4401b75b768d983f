// Every atomic operation, with one thread for each address so that the order cannot matter.
#include "case.cuh"

// Records the old and new values in global memory, in shared memory and through a generic address.
template <class T, class Update> __device__ void in_each_space(Case& test, Update update) {
    __shared__ u64 words[64];
    T initial = test.input<T>(0);
    T operand = test.input<T>(1);
    T* global = test.reserve<T>();
    *global = initial;
    test.put(update(global, operand));

    T* shared = (T*)&words[threadIdx.x];
    *shared = initial;
    test.put(update(shared, operand));
    test.put(*shared);

    T* spare = test.reserve<T>();
    T* generic = test.lane % 2 ? shared : spare;
    *generic = initial;
    test.put(update(generic, operand));
    test.put(*generic);
}

#define ATOMIC(name, T, function)                                                            \
    KERNEL(name) {                                                                           \
        in_each_space<T>(test, [](T* address, T value) { return function(address, value); }); \
    }

#define COMPARE_AND_SWAP(name, T)                                                            \
    KERNEL(name) {                                                                           \
        T expected = test.input<T>(test.thread % 3 ? 0 : 2);                                 \
        in_each_space<T>(test, [=](T* address, T value) {                                    \
            return atomicCAS(address, expected, value);                                      \
        });                                                                                  \
    }

ATOMIC(atomic_add_s32, int, atomicAdd)
ATOMIC(atomic_add_u64, u64, atomicAdd)
ATOMIC(atomic_add_f32, float, atomicAdd)
ATOMIC(atomic_add_f64, double, atomicAdd)
ATOMIC(atomic_add_f16, __half, atomicAdd)
ATOMIC(atomic_add_f16x2, __half2, atomicAdd)
ATOMIC(atomic_add_bf16, __nv_bfloat16, atomicAdd)
ATOMIC(atomic_add_bf16x2, __nv_bfloat162, atomicAdd)
ATOMIC(atomic_add_block_u32, unsigned, atomicAdd_block)
ATOMIC(atomic_add_system_u32, unsigned, atomicAdd_system)
ATOMIC(atomic_sub_s32, int, atomicSub)
ATOMIC(atomic_min_s32, int, atomicMin)
ATOMIC(atomic_min_u32, unsigned, atomicMin)
ATOMIC(atomic_min_s64, long long, atomicMin)
ATOMIC(atomic_min_u64, u64, atomicMin)
ATOMIC(atomic_max_s32, int, atomicMax)
ATOMIC(atomic_max_u32, unsigned, atomicMax)
ATOMIC(atomic_max_s64, long long, atomicMax)
ATOMIC(atomic_max_u64, u64, atomicMax)
ATOMIC(atomic_inc_u32, unsigned, atomicInc)
ATOMIC(atomic_dec_u32, unsigned, atomicDec)
ATOMIC(atomic_and_u32, unsigned, atomicAnd)
ATOMIC(atomic_and_u64, u64, atomicAnd)
ATOMIC(atomic_or_u32, unsigned, atomicOr)
ATOMIC(atomic_or_u64, u64, atomicOr)
ATOMIC(atomic_xor_u32, unsigned, atomicXor)
ATOMIC(atomic_xor_u64, u64, atomicXor)
ATOMIC(atomic_exchange_u32, unsigned, atomicExch)
ATOMIC(atomic_exchange_u64, u64, atomicExch)
ATOMIC(atomic_exchange_f32, float, atomicExch)
COMPARE_AND_SWAP(atomic_cas_u16, unsigned short)
COMPARE_AND_SWAP(atomic_cas_u32, unsigned)
COMPARE_AND_SWAP(atomic_cas_u64, u64)

// `red` is an atomic operation that returns nothing.
#define REDUCTION(name, T, constraint, opcode)                                               \
    KERNEL(name) {                                                                           \
        in_each_space<T>(test, [](T* address, T value) {                                     \
            asm volatile(opcode " [%0], %1;" ::"l"(address), constraint(value) : "memory");  \
            return 0;                                                                        \
        });                                                                                  \
    }

REDUCTION(red_add_u32, unsigned, "r", "red.add.u32")
REDUCTION(red_add_f32, float, "f", "red.add.f32")
REDUCTION(red_max_s64, long long, "l", "red.relaxed.gpu.max.s64")
REDUCTION(red_xor_u32, unsigned, "r", "red.xor.b32")
