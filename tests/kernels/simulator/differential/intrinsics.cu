// Intrinsics and operators as the compiler emits them, with immediates and registers of any width.
#include "case.cuh"

KERNEL(integer_intrinsics) {
    int a = test.input<int>(0), b = test.input<int>(1), c = test.input<int>(2);
    long long wide = test.input<long long>(0), other = test.input<long long>(1);
    for (int value : {__clz(a), __clzll(wide), __ffs(a), __ffsll(wide), __popc(a), __popcll(wide),
                      __mulhi(a, b), __mul24(a, b), __hadd(a, b), __rhadd(a, b), __dp4a(a, b, c),
                      __dp2a_lo(a, b, c), __vimax3_s32(a, b, c), __viaddmin_s32_relu(a, b, c)}) {
        test.put(value);
    }
    for (unsigned value : {__brev(a), __byte_perm(a, b, c), __byte_perm(a, b, 0x5140),
                           __sad(a, b, c), __funnelshift_l(a, b, c), __funnelshift_rc(a, b, c),
                           __fns(a, b & 31, c % 8), __vadd4(a, b), __vsubss2(a, b), __vavgs4(a, b),
                           __vabsdiffu4(a, b), __vsadu4(a, b), __vsadu2(a, b), __vcmpgts4(a, b),
                           __vmaxs2(a, b), __vminu4(a, b), __vnegss4(a), __vaddus4(a, b)}) {
        test.put(value);
    }
    test.put(__mul64hi(wide, other));
    test.put(__brevll(wide));
}

template <class T> __device__ void apply_operators(Case& test) {
    T a = test.input<T>(0), b = test.input<T>(1);
    T divisor = b == 0 || b == (T)-1 ? 3 : b;
    int amount = b & (8 * sizeof(T) - 1);
    for (T value : {T(a / divisor), T(a % divisor), T(a / 7), T(a % 10), T(a >> amount), T(a >> 3),
                    T((u64)a << amount), T(~a & -16), a < b ? a : b}) {
        test.put((long long)value);
    }
    test.put((float)a);
    test.put((double)a);
}

KERNEL(integer_operators) {
    apply_operators<signed char>(test);
    apply_operators<unsigned char>(test);
    apply_operators<short>(test);
    apply_operators<unsigned short>(test);
    apply_operators<int>(test);
    apply_operators<unsigned>(test);
    apply_operators<long long>(test);
    apply_operators<u64>(test);
}

KERNEL(carry_chain) {
    u64 low, high;
    asm("add.cc.u64 %0, %2, %3; addc.u64 %1, %4, 0; sub.cc.u64 %0, %0, %4; subc.u64 %1, %1, 5;"
        : "=&l"(low), "=&l"(high)
        : "l"(test.input<u64>(0)), "l"(test.input<u64>(1)), "l"(test.input<u64>(2)));
    test.put(low);
    test.put(high);
}

KERNEL(conversions_f32) {
    float a = test.input<float>(0);
    test.put(__float2int_rn(a));
    test.put(__float2uint_ru(a));
    test.put(__float2ll_rd(a));
    test.put(__float2half_rz(a));
    test.put(__float2bfloat16(a));
    test.put(__floats2half2_rn(a, test.input<float>(1)));
    test.put(__floats2bfloat162_rn(a, test.input<float>(1)));
    test.put((int)__half2char_rz(__float2half(a)));
    test.put((int)__half2short_rd(__float2half(a)));
    test.put(__saturatef(a));
    test.put((double)a);
}

template <class Pair> __device__ void apply_half_operators(Case& test) {
    Pair a = test.input<Pair>(0), b = test.input<Pair>(1), c = test.input<Pair>(2);
    for (Pair value : {__hadd2_rn(a, b), __hsub2_rn(a, b), __hmul2_rn(a, b), __hfma2(a, b, c),
                       __hadd2_sat(a, b), __hfma2_relu(a, b, c), __hmax2(a, b), __hmin2_nan(a, b),
                       __hgt2(a, b), __hneu2(a, b), __hisnan2(a), h2floor(a), h2rint(a)}) {
        test.put(value);
    }
    test.put(__hlt2_mask(a, b));
    test.put(__hbge2(a, b));
    test.put(__hfma(a.x, b.y, c.x));
    test.put(a.x <= b.y);
    test.put((int)a.y);
}

KERNEL(operators_f16x2) { apply_half_operators<__half2>(test); }
KERNEL(operators_bf16x2) { apply_half_operators<__nv_bfloat162>(test); }
