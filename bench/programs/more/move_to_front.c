/* Move-to-front transform of a byte stream and its inverse, block by block. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static volatile size_t data_length = 12000, block_length = 1500;
static unsigned seed = 8297;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void encode(const uint8_t *in, uint8_t *out, size_t n, unsigned *histogram) {
    uint8_t recent[256];
    for (int i = 0; i < 256; i++)
        recent[i] = (uint8_t)i;
    for (size_t i = 0; i < n; i++) {
        unsigned rank = 0;
        while (recent[rank] != in[i])
            rank++;
        out[i] = (uint8_t)rank;
        histogram[rank]++;
        for (; rank > 0; rank--)
            recent[rank] = recent[rank - 1];
        recent[0] = in[i];
    }
}

__attribute__((noinline))
void decode(const uint8_t *in, const uint8_t *end, uint8_t *out) {
    uint8_t recent[256];
    for (int i = 0; i < 256; i++)
        recent[i] = (uint8_t)i;
    while (in < end) {
        uint8_t *slot = recent + *in++;
        uint8_t symbol = *slot;
        for (; slot != recent; slot--)
            slot[0] = slot[-1];
        *out++ = *slot = symbol;
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = data_length, block = block_length;
    uint8_t *data = malloc(n), *ranks = malloc(n), *restored = malloc(n);
    for (size_t i = 0; i < n; i++) {
        if (i >= 4 && next_random() % 4 != 0)
            data[i] = data[i - 1 - next_random() % 4];
        else
            data[i] = (uint8_t)(32 + next_random() % 48);
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        unsigned histogram[256] = {0};
        for (size_t at = 0; at < n; at += block) {
            size_t length = n - at < block ? n - at : block;
            encode(data + at, ranks + at, length, histogram);
            decode(ranks + at, ranks + at + length, restored + at);
        }
        for (size_t i = 0; i < n; i++)
            sum = sum * 1000003 + ranks[i] * 256 + restored[i];
        for (int i = 0; i < 256; i++)
            sum = sum * 1000003 + histogram[i];
    }
    printf("%llu\n", sum);
    free(data);
    free(ranks);
    free(restored);
    return 0;
}
