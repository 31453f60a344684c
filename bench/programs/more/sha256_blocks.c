/* The SHA-256 compression function over whole blocks of a message, with constants derived from the primes. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROTR(x, n) ((x) >> (n) | (x) << (32 - (n)))

static uint32_t round_constant[64], initial[8];
static volatile size_t block_count = 360;
static unsigned seed = 8831;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void compress(uint32_t state[8], const uint8_t *data, size_t blocks) {
    for (; blocks > 0; blocks--) {
        uint32_t w[64];
        int t;
        for (t = 0; t < 16; t++, data += 4)
            w[t] = (uint32_t)data[0] << 24 | data[1] << 16 | data[2] << 8 | data[3];
        for (; t < 64; t++) {
            uint32_t s0 = ROTR(w[t - 15], 7) ^ ROTR(w[t - 15], 18) ^ w[t - 15] >> 3;
            uint32_t s1 = ROTR(w[t - 2], 17) ^ ROTR(w[t - 2], 19) ^ w[t - 2] >> 10;
            w[t] = w[t - 16] + s0 + w[t - 7] + s1;
        }
        uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
        uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
        for (t = 0; t < 64; t++) {
            uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
            uint32_t t1 = h + (ROTR(e, 6) ^ ROTR(e, 11) ^ ROTR(e, 25)) + choice + round_constant[t] + w[t];
            uint32_t t2 = (ROTR(a, 2) ^ ROTR(a, 13) ^ ROTR(a, 22)) + majority;
            h = g, g = f, f = e, e = d + t1;
            d = c, c = b, b = a, a = t1 + t2;
        }
        state[0] += a, state[1] += b, state[2] += c, state[3] += d;
        state[4] += e, state[5] += f, state[6] += g, state[7] += h;
    }
}

static uint32_t fraction_bits(double x) {
    return (uint32_t)((x - (int)x) * 4294967296.0);
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t blocks = block_count;
    uint8_t *message = malloc(64 * blocks);
    for (int p = 2, found = 0; found < 64; p++) {
        int d = 2;
        while (d * d <= p && p % d != 0)
            d++;
        if (d * d <= p)
            continue;
        double root = 4.0;
        for (int i = 0; i < 12; i++)
            root = (2.0 * root + p / (root * root)) / 3.0;
        if (found < 8)
            initial[found] = fraction_bits(sqrt(p));
        round_constant[found++] = fraction_bits(root);
    }
    for (size_t i = 0; i < 64 * blocks; i++)
        message[i] = (uint8_t)next_random();

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        uint32_t state[8];
        memcpy(state, initial, sizeof state);
        compress(state, message, blocks);
        for (int i = 0; i < 8; i++)
            sum = sum * 1000003 + state[i];
    }
    printf("%llu\n", sum);
    free(message);
    return 0;
}
