/* Chains of `musttail` calls that would overflow any stack if one of them were a call. */
#include <stdio.h>
#define TAIL __attribute__((musttail)) return
#define ROUNDS 600000

typedef long many(long n, int a, long b, char c, long d, long e, long f, long g, int h, long i, long j, long double k);
static many ping, pong;
static many *volatile next = pong;
static __attribute__((noinline)) void fill(char *buffer, long n) { buffer[n & 63] = n; }

/* Each argument moves to the place of another. */
static long ping(long n, int a, long b, char c, long d, long e, long f, long g, int h, long i, long j, long double k) {
    char buffer[64];
    fill(buffer, n);
    if (n == 0) return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + (long)k;
    TAIL next(n - 1, h, j, c + (buffer[n & 63] & 1), b, d, e, f, a, g, i, k + 1);
}
static __attribute__((always_inline)) inline long relay(long n, int a, long b, char c, long d, long e, long f, long g,
                                                        int h, long i, long j, long double k) {
    TAIL ping(n, a, b, c & 63, d, e, f, g, h, j, i + 1, k);
}
static long pong(long n, int a, long b, char c, long d, long e, long f, long g, int h, long i, long j, long double k) {
    TAIL relay(n, a, b, c, d, e, f, g, h, i, j, k);
}

/* Its constant argument stays, and its sum is no loop with an accumulator after the other call. */
static long double odd(long n, int unused);
static __attribute__((noinline)) long double even(long n, int unused) { if (n == 0) return 0.5L; TAIL odd(n - 1, 7); }
static __attribute__((noinline)) long double odd(long n, int unused) { if (n == 0) return 1.5L; TAIL even(n - 1, 7); }
static __attribute__((noinline)) long base(long n) { return n + 100; }
long summed(long n) { if (n < 3) TAIL base(n); return n + summed(n - 1); }

int main(void) {
    printf("%ld %.1Lf %ld\n", ping(ROUNDS, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), even(2 * ROUNDS + 1, 7), summed(10));
}
