/* Empty assembly copies each tied input to its output, and hides where a pointer leads. */
#include <stdint.h>
#include <stdio.h>

static int first[1], second[1];

__attribute__((noinline)) long through_memory(long x) {
    long y;
    __asm__("" : "=g"(y) : "0"(x));
    return y;
}

__attribute__((noinline)) int from_integer(int use_first, uintptr_t address) {
    int *cell = first;
    if (!use_first)
        __asm__ volatile("" : "=r"(cell) : "0"(address));
    second[0] = 1;
    *cell = 2;
    return second[0] + first[0];
}

int main(int argc, char **argv) {
    printf("%ld %d\n", through_memory(42), from_integer(argc - 1, (uintptr_t)second));
}
