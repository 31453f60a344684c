/* Built twice, with and without -DCALLER, so that each half can come from another compiler. */
#include <execinfo.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct { float x, y; } Floats2;
typedef struct { float x, y, z; } Floats3;
typedef struct { double a, b, c, d; } Doubles4;
typedef struct { float f; int i; } Mixed;
typedef struct { long a, b; } Longs2;
typedef struct { char c[3]; } Bytes3;
typedef struct { char c[37]; } Odd;
typedef struct { long v[90]; } Huge;

#ifdef CALLER
#define DEFINE(...) ;
#else
#define DEFINE(...) { __VA_ARGS__ }
#endif

double many(int a, double b, long c, float d, short e, double f, int g, double h, long i, double j, int k, double l,
            unsigned m, double n, signed char o, float p, int q, double r, unsigned char s, float t, int u, double v)
DEFINE(return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l + 13.0 * m +
              14 * n + 15 * o + 16 * p + 17 * q + 18 * r + 19 * s + 20 * t + 21 * u + 22 * v;)

signed char narrow(signed char a, unsigned char b, short c, unsigned short d, _Bool e)
DEFINE(return a / 3 + b / 5 + c / 7 + d / 11 + e;)

unsigned unsigned_word(unsigned long a) DEFINE(return a >> 3;)

Floats3 floats(Floats2 a, Floats3 b, Floats3 c, Floats3 d, float e)
DEFINE(return (Floats3){a.x + b.y * e, a.y + c.z, d.x - d.z + b.x};)

Doubles4 doubles(double a, Doubles4 b, Doubles4 c, double d) DEFINE(return (Doubles4){a + b.d, b.a * c.b, c.d, d};)

Mixed mixed(Mixed a, Bytes3 b) DEFINE(return (Mixed){a.f + b.c[0], a.i < 0 ? a.i - b.c[2] : 1};)

Longs2 straddle(long a, long b, long c, long d, long e, Longs2 f, Longs2 g, long h)
DEFINE(return (Longs2){a + b + c + d + e + f.a * g.b, f.b - g.a + h};)

__int128 wide(int a, __int128 b, __int128 c, __int128 d, __int128 e, int f) DEFINE(return a * b + c - d + e * f;)

Huge huge(int a, Odd b, Huge c, int d) DEFINE(c.v[89] += a + b.c[36]; c.v[0] -= d; return c;)

double variadic(const char *kinds, double first, ...) DEFINE(
    va_list list;
    va_start(list, first);
    for (; *kinds; kinds++) {
        first *= 1.5;
        if (*kinds == 'i') first += va_arg(list, int);
        if (*kinds == 'd') first += va_arg(list, double);
        if (*kinds == 's') first += va_arg(list, Longs2).b;
    }
    va_end(list);
    return first;)

/* Keeps more values across calls than there are preserved registers. */
double preserves(double (*other)(int), int n) DEFINE(
    long a = n, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10, k = 11, l = 12, m = 13;
    double p = n, q = 2, r = 3, s = 4, t = 5, u = 6, v = 7, w = 8, x = 9;
    while (n--) {
        p += other(n), q += p, r += q, s += r, t += s, u += t, v += u, w += v, x += w;
        a += n, b += a, c += b, d += c, e += d, f += e, g += f, h += g, i += h, j += i, k += j, l += k, m += l;
    }
    return m + x;)

/* A large, over-aligned and growing frame, through which `visit` unwinds. */
long frame(long (*visit)(char *), int n) DEFINE(
    _Alignas(128) char aligned[70000];
    char grown[n];
    volatile long far[9000];
    memset(aligned, n, sizeof aligned), memset(grown, 3, n), far[8999] = 5, far[1] = 6;
    long seen = visit(aligned) + visit(grown + (-(uintptr_t)grown & 127));
    return seen + aligned[69999] + grown[n - 1] + far[8999] + far[1];)

#ifdef CALLER
static double leaf(int n) { return n; }
static double nested(int n) { return preserves(leaf, n); }

static int depth_in_main;

static long visit(char *bytes)
{
    void *frames[32];
    return 1000 * (backtrace(frames, 32) - depth_in_main) + ((uintptr_t)bytes & 127) + *bytes;
}

int main(void)
{
    void *frames[32];
    depth_in_main = backtrace(frames, 32);
    printf("%g\n", many(1, 2, -3, 4, -5, 6, -7, 8, 9, 10, -11, 12, 4000000000u, 14, -15, 16, -17, 18, 219, 20, -21, 22));
    printf("%d %d\n", narrow(-100, 200, -30000, 60000, 1), unsigned_word(-9) > 7u);
    Floats3 f = floats((Floats2){1, 2}, (Floats3){3, 4, 5}, (Floats3){6, 7, 8}, (Floats3){9, 10, 12}, 13);
    Doubles4 d = doubles(1, (Doubles4){2, 3, 4, 5}, (Doubles4){6, 7, 8, 9}, 10);
    printf("%g %g %g %g %g %g %g\n", f.x, f.y, f.z, d.a, d.b, d.c, d.d);
    Mixed m = mixed((Mixed){1.5, -7}, (Bytes3){{1, 2, 3}});
    Longs2 s = straddle(1, 2, 3, 4, 5, (Longs2){6, 7}, (Longs2){8, 9}, 10);
    printf("%g %d %d %ld %ld\n", m.f, m.i, m.i < 0, s.a, s.b);
    __int128 w = wide(3, (__int128)5 << 70, 7, (__int128)11 << 64, -13, 17);
    printf("%lx %lx\n", (long)(w >> 64), (long)w);
    Huge h = huge(1, (Odd){{[36] = 2}}, (Huge){{3, [89] = 4}}, 5);
    printf("%ld %ld\n", h.v[0], h.v[89]);
    printf("%g\n", variadic("idsidididsididididd", 1, 2, 3., s, 4, 5., 6, 7., 8, 9., s, 10, 11., 12, 13., 14, 15., 16, 17., 18.));
    printf("%g %ld\n", preserves(nested, 6), frame(visit, 300));
}
#endif
