/* The ChaCha stream cipher, with the number of rounds chosen at run time. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int message_words = 16 * 600, round_count = 20;

static inline uint32_t rotate(uint32_t x, int by) {
    return x << by | x >> (32 - by);
}

static inline void quarter(uint32_t *x, int a, int b, int c, int d) {
    x[d] = rotate(x[d] ^ (x[a] += x[b]), 16);
    x[b] = rotate(x[b] ^ (x[c] += x[d]), 12);
    x[d] = rotate(x[d] ^ (x[a] += x[b]), 8);
    x[b] = rotate(x[b] ^ (x[c] += x[d]), 7);
}

__attribute__((noinline))
void encrypt(uint32_t *state, uint32_t *message, int words, int rounds) {
    for (int at = 0; at + 16 <= words; at += 16) {
        uint32_t x[16];
        for (int i = 0; i < 16; i++)
            x[i] = state[i];
        for (int round = 0; round < rounds; round += 2) {
            for (int i = 0; i < 4; i++)
                quarter(x, i, 4 + i, 8 + i, 12 + i);
            for (int i = 0; i < 4; i++)
                quarter(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
        }
        for (int i = 0; i < 16; i++)
            message[at + i] ^= x[i] + state[i];
        state[12]++;
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1, words = message_words;
    uint32_t state[16], *message = calloc(words, sizeof *message), sum = 0;
    for (int i = 0; i < 16; i++)
        state[i] = 0x9e3779b9u * (i + 1);
    for (int r = 0; r < reps; r++) {
        encrypt(state, message, words, round_count);
        for (int i = 0; i < words; i++)
            sum = sum * 31 + message[i];
    }
    printf("%u\n", sum);
    return 0;
}
