/* A two-space copying garbage collector for tagged objects of varying size, driven by a random mutator. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* A word is an integer if odd, else twice an offset. A header is odd (the field count) until it is forwarded. */
struct heap {
    uint32_t *space, *spare, *roots;
    size_t top, capacity;
    int root_count;
};

static volatile int heap_words = 6000, root_count = 200, allocation_count = 6000;
static unsigned seed = 7349;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static uint32_t forward(struct heap *h, uint32_t word) {
    if (word & 1)
        return word;
    uint32_t *old = h->spare + (word >> 1);
    if (old[0] & 1) {
        uint32_t moved = (uint32_t)h->top << 1;
        for (uint32_t i = 0; i <= old[0] >> 1; i++)
            h->space[h->top++] = old[i];
        old[0] = moved;
    }
    return old[0];
}

__attribute__((noinline))
void collect(struct heap *h) {
    uint32_t *full = h->space;
    h->space = h->spare;
    h->spare = full;
    h->top = 0;
    for (int i = 0; i < h->root_count; i++)
        h->roots[i] = forward(h, h->roots[i]);
    for (size_t scan = 0; scan < h->top;)
        for (uint32_t fields = h->space[scan++] >> 1; fields > 0; fields--, scan++)
            h->space[scan] = forward(h, h->space[scan]);
}

__attribute__((noinline))
int mutate(struct heap *h, int allocations) {
    int collections = 0;
    while (allocations-- > 0) {
        uint32_t fields = 1 + next_random() % 7;
        if (h->top + fields >= h->capacity) {
            collect(h);
            collections++;
            if (h->top + fields >= h->capacity)
                return -1;
        }
        uint32_t object = (uint32_t)h->top << 1;
        h->space[h->top++] = fields << 1 | 1;
        for (uint32_t i = 0; i < fields; i++) {
            int pick = next_random();
            h->space[h->top++] = pick < 11000 ? h->roots[pick % h->root_count] : (uint32_t)pick << 1 | 1;
        }
        h->roots[next_random() % h->root_count] = object;
    }
    return collections;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int words = heap_words, roots = root_count, allocations = allocation_count;
    struct heap h = {malloc(4 * words), malloc(4 * words), malloc(4 * roots), 0, words, roots};

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        h.top = 0;
        for (int i = 0; i < roots; i++)
            h.roots[i] = 1;
        sum = sum * 1000003 + mutate(&h, allocations);
        collect(&h);
        for (size_t i = 0; i < h.top; i++)
            sum = sum * 1000003 + h.space[i];
    }
    printf("%llu\n", sum);
    free(h.space);
    free(h.spare);
    free(h.roots);
    return 0;
}
