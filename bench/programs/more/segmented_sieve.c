/* A segmented sieve of Eratosthenes over a range of integers, counting its primes, twins and widest gap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct census {
    unsigned long count, twins, last, widest, total;
};

static char composite[8192];
static unsigned small_primes[512];
static volatile unsigned long range_start = 1000000, range_length = 72000, segment_length = 8000;
static unsigned seed = 4368;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
size_t find_small_primes(unsigned long high) {
    size_t count = 0;
    memset(composite, 0, sizeof composite);
    for (unsigned long p = 2; p * p < high; p++) {
        if (composite[p])
            continue;
        small_primes[count++] = (unsigned)p;
        for (unsigned long m = p * p; m < sizeof composite; m += p)
            composite[m] = 1;
    }
    return count;
}

__attribute__((noinline))
void sieve(unsigned long low, unsigned long high, unsigned long segment, size_t primes, struct census *c) {
    for (; low < high; low += segment) {
        unsigned long end = low + segment < high ? low + segment : high;
        memset(composite, 0, end - low);
        for (size_t i = 0; i < primes; i++) {
            unsigned long p = small_primes[i];
            if (p * p >= end)
                break;
            for (unsigned long m = (low + p - 1) / p * p; m < end; m += p)
                composite[m - low] = 1;
        }
        for (unsigned long v = low; v < end; v++) {
            if (composite[v - low])
                continue;
            if (c->count > 0 && v - c->last > c->widest)
                c->widest = v - c->last;
            c->twins += v - c->last == 2;
            c->last = v;
            c->total += v;
            c->count++;
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned long low = range_start + next_random(), high = low + range_length;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct census c = {0, 0, 0, 0, 0};
        sieve(low, high, segment_length, find_small_primes(high), &c);
        sum = (sum * 1000003 + c.count) * 1000003 + c.twins;
        sum = (sum * 1000003 + c.widest) * 1000003 + c.total;
    }
    printf("%llu\n", sum);
    return 0;
}
