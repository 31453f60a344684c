/* Adaptive binary arithmetic coding of bytes, with the high bits of the previous byte as context. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct coder {
    uint32_t low, high;
    unsigned rate;
    size_t written;
    unsigned char *out;
    uint16_t chance[8][256];
};

static volatile unsigned message_length = 5000, adaptation_rate = 4;
static unsigned seed = 1907;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void put_bit(struct coder *c, uint16_t *chance, unsigned bit) {
    uint32_t split = c->low + (uint32_t)((uint64_t)(c->high - c->low) * *chance >> 12);
    if (bit) {
        c->high = split;
        *chance += (4096 - *chance) >> c->rate;
    } else {
        c->low = split + 1;
        *chance -= *chance >> c->rate;
    }
    while (c->low >> 24 == c->high >> 24) {
        c->out[c->written++] = (unsigned char)(c->low >> 24);
        c->low <<= 8;
        c->high = c->high << 8 | 0xff;
    }
}

__attribute__((noinline))
void compress(struct coder *c, const unsigned char *message, unsigned n) {
    unsigned context = 0;
    for (unsigned i = 0; i < 8; i++)
        for (unsigned node = 0; node < 256; node++)
            c->chance[i][node] = 2048;
    for (unsigned i = 0; i < n; i++) {
        unsigned node = 1;
        for (int k = 7; k >= 0; k--) {
            unsigned bit = message[i] >> k & 1;
            put_bit(c, &c->chance[context][node], bit);
            node = 2 * node + bit;
        }
        context = message[i] >> 5;
    }
    for (int shift = 24; shift >= 0; shift -= 8)
        c->out[c->written++] = (unsigned char)(c->low >> shift);
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned n = message_length, rate = adaptation_rate, level = 128;
    unsigned char *message = malloc(n), *packed = malloc(2 * n + 16);
    for (unsigned i = 0; i < n; i++) {
        level = (level + 252 + next_random() % 9) % 256;
        message[i] = (unsigned char)level;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct coder c = {.high = UINT32_MAX, .rate = rate, .out = packed};
        compress(&c, message, n);
        for (size_t i = 0; i < c.written; i++)
            sum = sum * 1000003 + packed[i];
    }
    printf("%llu\n", sum);
    free(message);
    free(packed);
    return 0;
}
