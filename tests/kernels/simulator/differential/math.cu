// The C math library in float and double, and the 16-bit functions.
#include "case.cuh"

// `expression` is evaluated for three sets of inputs.
#define MATH(name, T, expression)                                               \
    KERNEL(math_##name) {                                                       \
        _Pragma("unroll 1") for (int index = 0; index < 3; index++) {           \
            T x = test.input<T>(index), y = test.input<T>((index + 1) % 3);     \
            test.put((T)(expression));                                          \
        }                                                                       \
    }
#define BOTH(name, single_expression, double_expression) \
    MATH(name##_f32, float, single_expression) MATH(name##_f64, double, double_expression)
#define UNARY(name) BOTH(name, name##f(x), name(x))
#define BINARY(name) BOTH(name, name##f(x, y), name(x, y))
#define HALF(name) MATH(name##_f16, __half, name(x)) MATH(name##_bf16, __nv_bfloat16, name(x))

UNARY(sqrt) UNARY(rsqrt) UNARY(cbrt) UNARY(rcbrt) UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1)
UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(logb) UNARY(sin) UNARY(cos) UNARY(tan)
UNARY(sinpi) UNARY(cospi) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc) UNARY(erfinv) UNARY(erfcinv)
UNARY(erfcx) UNARY(normcdf) UNARY(normcdfinv) UNARY(lgamma) UNARY(tgamma) UNARY(j0) UNARY(j1)
UNARY(y0) UNARY(y1) UNARY(cyl_bessel_i0) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round)
UNARY(rint)

BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(rhypot) BINARY(fmod) BINARY(remainder) BINARY(fdim)
BINARY(fmin) BINARY(fmax) BINARY(copysign) BINARY(nextafter)

BOTH(divide, x / y, x / y)
BOTH(fma, fmaf(x, y, x), fma(x, y, x))
BOTH(ldexp, ldexpf(x, test.thread - 64), ldexp(x, test.thread - 64))
BOTH(ilogb, ilogbf(x), ilogb(x))
BOTH(llround, llroundf(x), llround(x))
BOTH(modf, modff(x, &y), modf(x, &y))
BOTH(norm3d, norm3df(x, y, 1), norm3d(x, y, 1))

HALF(hexp) HALF(hexp2) HALF(hlog) HALF(hlog2) HALF(hsqrt) HALF(hrsqrt) HALF(hrcp) HALF(hsin)
HALF(hcos) HALF(htanh)
MATH(divide_f16, __half, x / y)
MATH(divide_bf16, __nv_bfloat16, x / y)
