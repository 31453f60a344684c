/* A load that leaves its guard says nothing about the type of what is there. */
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>

float total;
long whole;

static inline float sum(void *cell, const char *is_float, int n) {
    float sum = 0;
    int i = 0;
    do {
        if (is_float[i])
            sum += *(float *)cell;
    } while (++i < n);
    return sum;
}

__attribute__((noinline)) int read_after_store(void *cell, int *same, const char *is_float, int n) {
    long bytes;
    __builtin_memcpy(&bytes, cell, sizeof bytes);
    float before = sum(cell, is_float, n);
    *same = 2;
    float after = sum(cell, is_float + 1, n);
    int result = *(int *)cell;
    total = before + after;
    whole = bytes;
    return result;
}

struct Pair {
    long first, second;
};

/* `cell` is the second member of a pair only where `is_member` says so. */
__attribute__((noinline)) long products(long *cell, const int *is_member, int n) {
    *cell = 0;
    for (int i = 0; i < n; i++)
        cell[i + 1] = i;
    long sum = 0;
    for (int i = 0; i < n; i++) {
        if (is_member[i]) {
            struct Pair *pair = (struct Pair *)((char *)cell - offsetof(struct Pair, second));
            sum += pair->first * pair->second;
        }
    }
    return sum;
}

int never[4];

int main(void) {
    int cells[2] = {1, 1};
    printf("%d\n", read_after_store(cells, cells, "\0\0\0\0", 4));
    char *pages = mmap(0, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, 1 << 16, PROT_NONE);
    printf("%ld\n", products((long *)(pages + (1 << 16)), never, 4));
}
