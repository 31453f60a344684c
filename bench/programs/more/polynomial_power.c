/* Raises a polynomial to a power modulo a monic polynomial and a prime, by repeated squaring. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define PRIME 1000000007u
#define MAX_TERMS 64

struct poly {
    int terms;
    uint32_t c[2 * MAX_TERMS];
};

static volatile int modulus_degree = 40;
static volatile unsigned exponent = 741853;
static unsigned seed = 9599;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void multiply_mod(struct poly *out, const struct poly *a, const struct poly *b, const struct poly *m) {
    uint32_t product[2 * MAX_TERMS];
    int terms = a->terms + b->terms - 1, degree = m->terms - 1;
    for (int i = 0; i < terms; i++)
        product[i] = 0;
    for (int i = 0; i < a->terms; i++)
        for (int j = 0; j < b->terms; j++)
            product[i + j] = (product[i + j] + (uint64_t)a->c[i] * b->c[j]) % PRIME;
    for (; terms > degree; terms--) {
        uint32_t lead = product[terms - 1];
        if (lead == 0)
            continue;
        for (int j = 0; j < degree; j++) {
            uint32_t t = (uint64_t)lead * m->c[j] % PRIME, *p = &product[terms - 1 - degree + j];
            *p = *p >= t ? *p - t : *p + PRIME - t;
        }
    }
    out->terms = terms;
    for (int i = 0; i < terms; i++)
        out->c[i] = product[i];
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int degree = modulus_degree;
    struct poly modulus = {degree + 1, {0}}, base = {degree, {0}};
    for (int i = 0; i < degree; i++) {
        modulus.c[i] = next_random() * 15013u % PRIME;
        base.c[i] = next_random() * 14983u % PRIME;
    }
    modulus.c[degree] = 1;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct poly result = {1, {1}}, square = base;
        for (unsigned e = exponent; e; e >>= 1) {
            if (e & 1)
                multiply_mod(&result, &result, &square, &modulus);
            if (e > 1)
                multiply_mod(&square, &square, &square, &modulus);
        }
        for (int i = 0; i < result.terms; i++)
            sum = sum * 1000003 + result.c[i];
    }
    printf("%llu\n", sum);
    return 0;
}
