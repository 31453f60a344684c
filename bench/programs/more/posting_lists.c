/* Sorted document numbers stored as bit-packed gaps in blocks, then unpacked and intersected. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 128, TERMS = 6 };

struct list {
    size_t count;
    uint32_t *docs;
    uint8_t *packed;
};

static volatile int posting_count = 6000;
static unsigned seed = 1874;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned width_of(uint32_t v) {
    unsigned bits = 0;
    for (; v; v >>= 1)
        bits++;
    return bits;
}

__attribute__((noinline))
size_t pack(const uint32_t *docs, size_t n, uint8_t *out) {
    uint8_t *p = out;
    uint32_t gaps[BLOCK], last = 0;
    for (size_t at = 0; at < n; at += BLOCK) {
        size_t len = n - at < BLOCK ? n - at : BLOCK;
        uint32_t all = 0;
        for (size_t i = 0; i < len; i++) {
            gaps[i] = docs[at + i] - last;
            last = docs[at + i];
            all |= gaps[i];
        }
        unsigned width = width_of(all), held = 0;
        uint64_t acc = 0;
        *p++ = (uint8_t)width;
        for (size_t i = 0; i < len; i++) {
            acc |= (uint64_t)gaps[i] << held;
            for (held += width; held >= 8; held -= 8) {
                *p++ = (uint8_t)acc;
                acc >>= 8;
            }
        }
        if (held)
            *p++ = (uint8_t)acc;
    }
    return (size_t)(p - out);
}

__attribute__((noinline))
void unpack(const uint8_t *p, size_t n, uint32_t *docs) {
    uint32_t last = 0;
    while (n > 0) {
        size_t len = n < BLOCK ? n : BLOCK;
        unsigned width = *p++, held = 0;
        uint64_t acc = 0;
        for (size_t i = 0; i < len; i++) {
            for (; held < width; held += 8)
                acc |= (uint64_t)*p++ << held;
            last += (uint32_t)(acc & ((1ull << width) - 1));
            *docs++ = last;
            acc >>= width;
            held -= width;
        }
        n -= len;
    }
}

static size_t intersect(uint32_t *a, size_t na, const uint32_t *b, size_t nb) {
    size_t i = 0, j = 0, kept = 0;
    while (i < na && j < nb) {
        if (a[i] < b[j])
            i++;
        else if (a[i] > b[j])
            j++;
        else
            a[kept++] = a[i++];
    }
    return kept;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t most = posting_count;
    struct list terms[TERMS];
    uint32_t *left = malloc(most * sizeof *left), *right = malloc(most * sizeof *right);
    for (int t = 0; t < TERMS; t++) {
        size_t n = most - t * most / 8;
        terms[t] = (struct list){n, malloc(n * sizeof(uint32_t)), malloc(n * 5)};
        uint32_t doc = 0;
        for (size_t i = 0; i < n; i++) {
            int spread = next_random() % 150 ? 6 + 4 * t : 900;
            terms[t].docs[i] = doc += 1 + next_random() % spread;
        }
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int t = 0; t < TERMS; t++)
            sum = sum * 1000003 + pack(terms[t].docs, terms[t].count, terms[t].packed);
        for (int t = 0; t + 1 < TERMS; t++) {
            unpack(terms[t].packed, terms[t].count, left);
            unpack(terms[t + 1].packed, terms[t + 1].count, right);
            size_t hits = intersect(left, terms[t].count, right, terms[t + 1].count);
            for (size_t i = 0; i < hits; i++)
                sum = sum * 1000003 + left[i];
        }
    }
    printf("%llu\n", sum);
    for (int t = 0; t < TERMS; t++) {
        free(terms[t].docs);
        free(terms[t].packed);
    }
    free(left);
    free(right);
    return 0;
}
