/* Ordinary C that loop kernels seldom have, so that every part of the importer is used. */
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

static volatile int seed = 7;

struct fields { unsigned a : 3; signed b : 21; };
struct __attribute__((packed)) long_fields { uint64_t a : 61, b : 50, c : 40; };
struct rgb { unsigned char r, g, b; };
struct point { float x, y; };
struct triple { float x, y, z; };
struct mixed { double d; int i; };
struct two { long a, b; };
struct large { long v[9]; };

APART struct rgb brighten(struct rgb c) { c.r += 1; c.g += 2; c.b += 3; return c; }
APART struct point turn(struct point p) { return (struct point){-p.y, p.x * 2}; }
APART struct triple grow(struct triple t, float k) { return (struct triple){t.x * k, t.y + k, t.z - k}; }
APART struct mixed mix(struct mixed m, struct two t) { return (struct mixed){m.d + t.a, m.i + (int)t.b}; }
APART struct large rotate(struct large l) {
  long first = l.v[0];
  memmove(l.v, l.v + 1, sizeof l.v - sizeof first);
  l.v[8] = first;
  return l;
}
APART _Bool differs(_Bool a, signed char b, unsigned short c) { return a != (b < c); }
APART void change(struct fields *f, struct long_fields *l) { f->b -= f->a; l->b += l->a; l->c ^= l->b; }

static void aggregates(void) {
  struct rgb c = brighten((struct rgb){seed, 254, 9});
  struct point p = turn((struct point){seed, 1.5f});
  struct triple t = grow((struct triple){1, 2, 3}, seed);
  struct mixed m = mix((struct mixed){0.5, seed}, (struct two){10, -20});
  struct large l = {{seed, 2, 3}}, r = rotate(l);
  struct fields f = {seed, -1000000};
  struct long_fields g = {1ull << 60 | seed, 12345, 99};
  change(&f, &g);
  printf("%d %d %d %g %g %g %g %g\n", c.r, c.g, c.b, p.x, p.y, t.x, t.y, t.z);
  printf("%g %d %ld %ld %ld %d\n", m.d, m.i, l.v[0], r.v[0], r.v[8], differs(seed > 3, -seed, seed));
  printf("%u %d %llx %llx\n", f.a, f.b, (unsigned long long)g.b, (unsigned long long)g.c);
}

APART __int128 wide_step(int gap, __int128 a, unsigned __int128 b) { return a * gap / 3 + (b >> gap) - a % 1000003; }

static void wide(void) {
  __int128 x = (__int128)-seed * INT64_MAX;
  for (int i = 1; i < 100; i += 13) x = wide_step(i, x >> 9, (unsigned __int128)x << i);
  printf("%lx %lx %g %d\n", (long)(x >> 64), (long)x, (double)x, (int)((__int128)(seed * 1e25) >> 70));
}

APART double total(int count, ...) {
  va_list first, again;
  va_start(first, count);
  va_copy(again, first);
  double sum = 0;
  for (int i = 0; i < count; i++) sum += i % 2 ? va_arg(first, double) : va_arg(first, int);
  sum += va_arg(again, int);
  va_end(again);
  va_end(first);
  return sum;
}

static void builtins(void) {
  unsigned u = seed * 0x01234567u;
  long product;
  int exponent, sum;
  double x = seed * 1.25, whole, fraction = frexp(x, &exponent);
  printf("%d %d %d %x %x\n", __builtin_clz(u), __builtin_ctzl(u * 8ul), __builtin_popcount(u), __builtin_bswap32(u),
         __builtin_bitreverse16(u));
  printf("%d %d\n", __builtin_mul_overflow(INT64_MAX / 4, (long)seed, &product), __builtin_add_overflow(u, u, &sum));
  printf("%g %g %g %g %g %g\n", fmod(x, 2), floor(-x), ceil(x), pow(x, 2), fmax(x, 3), copysign(x, -1));
  printf("%g %d %g %g %ld\n", fraction, exponent, modf(x, &whole), round(x), lround(x));
  printf("%d %d %d %g\n", !!isnan(x), !!isinf(x / (seed - 7)), !!isnormal(x), total(4, seed, 0.5, 3, 1.25));
}

static _Thread_local int calls = 40;
static int started;
extern int absent(void) __attribute__((weak));
__attribute__((weak)) int replaceable(void) { return 5; }
__attribute__((constructor)) static void start(void) { started = seed; }
static _Alignas(64) char aligned[3];
static intptr_t where = (intptr_t)&aligned[1];

APART static const char *name(int n) {
  switch (n) {
    case 4: return "four";
    case 5: return "five";
    case 6: return "six";
    case 7: return "seven";
    default: return "many";
  }
}

static void linkage(void) {
  for (int n = 1; n < 4; n++) {
    int lengths[n * seed];
    for (int i = 0; i < n * seed; i++) lengths[i] = strlen(name(i));
    calls += lengths[n * seed - 1];
    __asm__ volatile("" ::: "memory");
  }
  printf("%d %d %d %d %d %s\n", calls, started, absent != 0, replaceable(), (int)(where % 64), name(seed));
}

int main(void) {
  aggregates();
  wide();
  builtins();
  linkage();
  return 0;
}
