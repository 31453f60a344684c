/* Floats without a mode. Each PART may come from another compiler, and the output must not change. */
#include <complex.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef _Float16 half;
typedef long double wide;
typedef long double complex turn;
typedef unsigned __int128 bits;
#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

/* X is given a name, the type of the operands `a` and `b`, the type of the result, and its value. */
#define COMMON(X, T) \
    X(T##_add, T, T, a + b) X(T##_sub, T, T, a - b) X(T##_mul, T, T, a * b) X(T##_div, T, T, -a / b) \
    X(T##_order, T, int, (a < b) | (a <= b) << 1 | (a == b) << 2 | !(a > b) << 3 | __builtin_islessgreater(a, b) << 4 \
        | __builtin_isunordered(a, b) << 5 | !(a >= b) << 6) \
    X(T##_class, T, int, __builtin_isfpclass(a, 0x99) | __builtin_isfpclass(a, 0x162) << 1 | __builtin_isfpclass(a, 0x204) << 2) \
    X(T##_sign, T, T, __builtin_elementwise_copysign(a, b)) \
    X(T##_floor, T, T, __builtin_elementwise_floor(a)) X(T##_root, T, T, __builtin_elementwise_sqrt(a)) \
    X(T##_int, T, int, a > -60000 && a < 60000 ? (int)a : 1) \
    X(T##_ulong, T, long, a >= 0 && (double)a < 0x1p64 ? (long)(unsigned long)a : 1) \
    X(T##_float, T, float, a) X(T##_double, T, double, a) X(float_##T, float, T, a) X(double_##T, double, T, a) \
    X(int_##T, int, T, a >> (b & 31)) X(long_##T, long, T, a >> (b & 63)) X(ulong_##T, long, T, (unsigned long)a >> (b & 63))
#define WIDE(X, T) COMMON(X, T) X(bits_##T, bits, T, a >> (b & 127)) X(signed_##T, bits, T, (__int128)a >> (b & 127)) \
    X(T##_bits, T, bits, a > -0x1p127 && a < 0x1p127 ? (__int128)a : 1) X(T##_half, T, half, a) X(half_##T, half, T, a)
#define OPERATIONS(X) COMMON(X, half) WIDE(X, wide) WIDE(X, quad) X(wide_quad, wide, quad, a) X(quad_wide, quad, wide, a) \
    X(least, wide, wide, a == 0 || a != a || b != b ? a : fminl(a, b)) X(fused, wide, wide, fmal(a, b, a)) \
    X(rest, wide, wide, fmodl(a, b)) X(power, wide, wide, __builtin_powil(a, 3)) X(sine, wide, wide, sinl(a)) \
    X(parts, wide, wide, ({ int e = 0; wide f = __builtin_frexpl(a, &e), whole; f + e + modfl(b, &whole) * whole; }))
#define DECLARE(name, T, R, value) R name(T a, T b);
OPERATIONS(DECLARE)

typedef struct { wide x, y; } wides;
typedef struct { half a; long b; } mixed;
typedef struct { half x, y, z; } halves;
#define TEN(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j
half last_half(int first, TEN(half), double after);
quad many_quads(int first, TEN(quad), double after);
wide many_wides(int first, TEN(wide), int, int, int, int, int, int, int, int, int, int, wide after);
wides swapped(double, double, double, double, double, double, double, wides pair, wide after);
mixed stepped(mixed value);
halves shuffled(halves a, halves b, halves c, half d, _Complex _Float16 e);
turn rotated(turn value, wide by);
wide unnamed(const char *kinds, ...);

#if PART == 1
#define DEFINE(name, T, R, value) R name(T a, T b) { return value; }
OPERATIONS(DEFINE)

#elif PART == 2
half last_half(int first, TEN(half), double after) { return first == 1 ? a : after == 2 ? j : i; }
quad many_quads(int first, TEN(quad), double after) { return first + a - 2 * h + 4 * i - 8 * j + after; }
wide many_wides(int first, TEN(wide), int k, int l, int m, int n, int o, int p, int q, int r, int s, int t, wide after) {
    return first + a - 2 * d + 4 * i - 8 * j + k * t + after;
}
wides swapped(double a, double b, double c, double d, double e, double f, double g, wides pair, wide after) {
    return (wides){pair.y + g, pair.x + after};
}
mixed stepped(mixed value) { return (mixed){value.a, value.b + 1}; }
halves shuffled(halves a, halves b, halves c, half d, _Complex _Float16 e) { return (halves){b.z, c.y, __imag__ e}; }
turn rotated(turn value, wide by) { return value * cexpl(by * I); }
wide unnamed(const char *kinds, ...) {
    va_list list;
    wide sum = 0;
    va_start(list, kinds);
    for (; *kinds; kinds++)
        sum = 2 * sum + (*kinds == 'i' ? va_arg(list, int) : *kinds == 'q' ? (wide)va_arg(list, quad) : va_arg(list, wide));
    va_end(list);
    return sum;
}

#else
/* Of each type: the bits of the exponent and of what is stored below it. An integer has no exponent. */
#ifdef __x86_64__
#define wide_LAYOUT 15, 64
#else
#define wide_LAYOUT 15, 112
#endif
#define half_LAYOUT 5, 10
#define float_LAYOUT 8, 23
#define double_LAYOUT 11, 52
#define quad_LAYOUT 15, 112
#define int_LAYOUT 0, 32
#define long_LAYOUT 0, 64
#define bits_LAYOUT 0, 128
#define ONES(n) (~(bits)0 >> (128 - (n)))

static unsigned long state = 1;
static unsigned long next(void) { return state ^= state << 13, state ^= state >> 7, state ^= state << 17; }

/* Ties, the ends of each range, and exponents at which a narrower type ends are all likely. */
static __attribute__((noinline)) void draw(void *to, int size, int exponent, int stored) {
    bits value = next();
    value = value << 64 | next();
    if (next() % 2) value <<= next() % (stored == 128 ? 128 : stored + 1);
    if (next() % 8 == 0) value = ~value;
    value &= ONES(stored);
    if (exponent) {
        long top = (1 << exponent) - 1, choice = next() % 12, spread = choice < 9 ? 28 : 160;
        long field = choice == 0 ? 0 : choice == 1 ? top : (top / 2 + (long)(next() % (2 * spread)) - spread) & top;
        if (choice < 2 && next() % 2) value = 0;
        if (stored == 64) value = (value & ONES(63)) | (bits)(field != 0) << 63;
        value |= (bits)(field | (next() & 1) << exponent) << stored;
    }
    memcpy(to, &value, size);
}

/* All NaNs count as one. */
static __attribute__((noinline)) unsigned long digest(unsigned long sum, void *from, int size, int exponent, int stored) {
    bits value = 0;
    memcpy(&value, from, size);
    if (exponent) {
        value &= ONES(1 + exponent + stored);
        if ((value & ONES(exponent + stored)) > (ONES(exponent) << stored | (bits)(stored == 64) << 63)) value = 1;
    }
    sum = (sum ^ (unsigned long)value) * 0x9e3779b97f4a7c15;
    return (sum ^ sum >> 29 ^ (unsigned long)(value >> 64)) * 0x9e3779b97f4a7c15;
}

#define TRY(name, T, R, value) { \
    unsigned long sum = 0; \
    for (int trial = 0; trial < TRIALS; trial++) { \
        T a, b; \
        draw(&a, sizeof a, T##_LAYOUT), draw(&b, sizeof b, T##_LAYOUT); \
        R result = name(a, trial % 16 ? b : a); \
        sum = digest(sum, &result, sizeof result, R##_LAYOUT); \
    } \
    printf(#name " %lx\n", sum); }

static int bits_of(half value) { unsigned short bits; memcpy(&bits, &value, 2); return bits; }
static const wide table[] = {0.1L, -1e4000L, 0x1p-16440L};

int main(int count, char **words) {
    OPERATIONS(TRY)
    for (int first = 1; first <= 3; first++) printf("%x ", bits_of(last_half(first, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, first)));
    printf("%La ", (wide)many_quads(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0.1L, 12));
    printf("%La ", many_wides(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0.1L, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0.3L));
    wides pair = swapped(1, 2, 3, 4, 5, 6, 7, (wides){0.1L, 0.2L}, table[count]);
    mixed value = stepped((mixed){1.5, 7});
    turn turned = rotated(1 + 2 * I, strtold("0.7", 0));
    printf("%La %La %x %ld %La %La %La\n", pair.x, pair.y, bits_of(value.a), value.b, creall(turned), cimagl(turned), table[count + 1]);
    halves three = shuffled((halves){1, 2, 3}, (halves){4, 5, 6}, (halves){7, 8, 9}, 10, __builtin_complex((half)11, (half)12));
    printf("%x %x %x\n", bits_of(three.x), bits_of(three.y), bits_of(three.z));
    /* A result that is not wanted must still leave the x87 stack. */
    for (int i = 0; i < 20; i++) rotated(i, i), unnamed("");
    printf("%La\n", unnamed("iwqiwqwqwqwqiq", 1, 0.1L, (quad)2, 3, 4.L, (quad)5, 6.L, (quad)7, 8.L, (quad)9, 1.L, (quad)2, 3, (quad)4));
}
#endif
