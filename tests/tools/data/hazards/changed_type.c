/* A store gives allocated memory a new type, so no access may move past a later store by its type alone. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) void last_store_wins(float *real, int *whole, int n) {
    for (int i = 0; i < n; i++) {
        *real = i;
        whole[i & 1] = 7;
    }
}

__attribute__((noinline)) void never_stored(int *whole, float *real, const long *when, int n) {
    *whole = 0;
    for (int i = 0; i < n; i++) {
        real[i] = 1.5f;
        if (when[i])
            *whole = i;
    }
}

#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define LOAD(k) long key##k = keys[k];
#define MIX(k) sum = (sum ^ key##k) * 3 & 0xffff;

/* The keys do not fit in registers, and cannot be loaded again. */
__attribute__((noinline)) long loaded_before(long *keys, double *reused, const unsigned *values, int n) {
    EACH(LOAD)
    for (int i = 0; i < n; i++)
        reused[i] = 1.5;
    long sum = 0;
    for (int i = 0; i < n; i++) {
        sum += values[i] + (long)keys % 2 * i;
        sum ^= (sum + (long)keys) >> 62;
        EACH(MIX)
    }
    return sum;
}

long never[4];
unsigned values[16];

int main(void) {
    void *memory = malloc(16 * sizeof(long));
    last_store_wins(memory, memory, 5);
    printf("%d\n", *(int *)memory);
    never_stored(memory, memory, never, 4);
    printf("%g\n", *(float *)memory);
    for (int i = 0; i < 16; i++)
        ((long *)memory)[i] = i + 1;
    printf("%ld\n", loaded_before(memory, memory, values, 16));
}
