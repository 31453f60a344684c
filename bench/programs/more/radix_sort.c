/* Least-significant-digit radix sort of keys with their payloads. */
#include <stdio.h>
#include <stdlib.h>

static volatile int record_count = 12000, digit_bits = 8;

struct Record {
    unsigned key, payload;
};

__attribute__((noinline))
struct Record *sort(struct Record *from, struct Record *to, int *starts, int count, int bits) {
    for (int shift = 0; shift < 32; shift += bits) {
        for (int digit = 0; digit < 1 << bits; digit++)
            starts[digit] = 0;
        for (int i = 0; i < count; i++)
            starts[from[i].key >> shift & ((1u << bits) - 1)]++;
        for (int digit = 0, total = 0; digit < 1 << bits; digit++) {
            int size = starts[digit];
            starts[digit] = total;
            total += size;
        }
        for (int i = 0; i < count; i++)
            to[starts[from[i].key >> shift & ((1u << bits) - 1)]++] = from[i];
        struct Record *spare = from;
        from = to;
        to = spare;
    }
    return from;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1, count = record_count, bits = digit_bits;
    struct Record *records = malloc(sizeof *records * count), *spare = malloc(sizeof *spare * count);
    int *starts = malloc(sizeof(int) << bits);
    unsigned seed = 4099, sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int i = 0; i < count; i++)
            records[i] = (struct Record){seed = seed * 1664525u + 1013904223u, i};
        struct Record *sorted = sort(records, spare, starts, count, bits);
        for (int i = 0; i < count; i++)
            sum = sum * 31 + sorted[i].payload;
    }
    printf("%u\n", sum);
    return 0;
}
