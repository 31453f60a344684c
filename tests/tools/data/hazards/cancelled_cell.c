/* Two loads of one cell cancel in an address, though a store comes between them. */
#include <stdio.h>

long counts[4];
unsigned slots[64];
float buffer[200];

__attribute__((noinline)) void shift(float *to, float *from, long *cell, long *counts, unsigned *slots, long n) {
    for (long i = 0; i < n; i++) {
        long before = *cell;
        counts[slots[i]] += 100;
        long after = *cell;
        to[i + (after - before)] = *from + 1;
    }
}

/* What the first loop read from the cell is no longer there when the second starts. */
__attribute__((noinline)) void resume(float *to, float *from, long *cell, long *counts, long n) {
    long i = 0, start;
    do {
        start = *cell;
        counts[i] = start;
    } while (++i < n);
    *cell = 150;
    for (i = 0; i < 8 * n; i++)
        to[start + i] = *from + 1;
}

int main(void) {
    shift(buffer, buffer + 100, counts, counts, slots, 8);
    long cell = 10;
    resume(buffer, buffer + 12, &cell, counts, 2);
    printf("%g %g\n", buffer[107], buffer[20]);
}
