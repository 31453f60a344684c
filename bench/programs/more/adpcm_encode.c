/* Four-bit adaptive differential coding of 16-bit audio, block by block, two samples to a byte. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct coder {
    int predicted, index;
};

static const int index_change[8] = {-1, -1, -1, -1, 2, 4, 6, 8};
static int step_size[80];
static volatile int block_count = 40, block_samples = 504;
static unsigned seed = 9504;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void encode(struct coder *c, const int16_t *in, uint8_t *out, int count) {
    for (int i = 0; i < count; i++) {
        int step = step_size[c->index], diff = *in++ - c->predicted;
        int code = 0, change = step >> 3;
        if (diff < 0) {
            code = 8;
            diff = -diff;
        }
        for (int bit = 4; bit; bit >>= 1, step >>= 1) {
            if (diff >= step) {
                code |= bit;
                diff -= step;
                change += step;
            }
        }
        c->predicted += code & 8 ? -change : change;
        if (c->predicted > 32767)
            c->predicted = 32767;
        else if (c->predicted < -32768)
            c->predicted = -32768;
        c->index += index_change[code & 7];
        if (c->index < 0)
            c->index = 0;
        if (c->index > 79)
            c->index = 79;
        if (i & 1)
            *out++ |= (uint8_t)(code << 4);
        else
            *out = (uint8_t)code;
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int blocks = block_count, size = block_samples, n = blocks * size;
    int16_t *audio = malloc(n * sizeof *audio);
    uint8_t *packed = malloc(n / 2);
    for (int i = 0, step = 8; i < 80; i++, step += step / 10 + 1)
        step_size[i] = step;
    for (int i = 0; i < n; i++)
        audio[i] = (int16_t)((abs(i % 160 - 80) - 40) * (50 + i / 40) + next_random() % 800 - 400);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct coder c = {0, 0};
        for (int b = 0; b < blocks; b++)
            encode(&c, audio + b * size, packed + b * size / 2, size);
        for (int i = 0; i < n / 2; i++)
            sum = sum * 1000003 + packed[i];
    }
    printf("%llu\n", sum);
    free(audio);
    free(packed);
    return 0;
}
