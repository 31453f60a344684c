/* Reed-Solomon parity over GF(256) for a run of blocks, and the syndromes of each block after random damage. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int block_count = 10, data_length = 188, parity_length = 16;
static unsigned char power[512], logarithm[256];
static unsigned seed = 4111;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned char multiply(unsigned char a, unsigned char b) {
    return a && b ? power[logarithm[a] + logarithm[b]] : 0;
}

__attribute__((noinline))
void encode(const unsigned char *generator, const unsigned char *data, int length, unsigned char *parity, int count) {
    memset(parity, 0, count);
    for (int i = 0; i < length; i++) {
        unsigned char feedback = data[i] ^ parity[0];
        for (int j = 1; j < count; j++)
            parity[j - 1] = parity[j] ^ multiply(feedback, generator[j]);
        parity[count - 1] = multiply(feedback, generator[count]);
    }
}

__attribute__((noinline))
int find_syndromes(const unsigned char *block, int length, unsigned char *syndrome, int count) {
    int damaged = 0;
    for (int j = 0; j < count; j++) {
        unsigned char value = 0;
        for (int i = 0; i < length; i++)
            value = multiply(value, power[j]) ^ block[i];
        syndrome[j] = value;
        damaged |= value != 0;
    }
    return damaged;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int blocks = block_count, length = data_length, count = parity_length;
    unsigned char generator[65] = {1}, syndrome[64], block[255];
    for (int i = 0, x = 1; i < 255; i++) {
        power[i] = power[i + 255] = (unsigned char)x;
        logarithm[x] = (unsigned char)i;
        x = x & 128 ? (x << 1) ^ 0x11d : x << 1;
    }
    for (int i = 0; i < count; i++)
        for (int j = i + 1; j > 0; j--)
            generator[j] ^= multiply(generator[j - 1], power[i]);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int b = 0; b < blocks; b++) {
            for (int i = 0; i < length; i++)
                block[i] = (unsigned char)(next_random() >> 8);
            encode(generator, block, length, block + length, count);
            for (int errors = b % 4; errors > 0; errors--)
                block[next_random() % (length + count)] ^= 0x5a;
            sum = sum * 1000003 + find_syndromes(block, length + count, syndrome, count);
            for (int j = 0; j < count; j++)
                sum = sum * 1000003 + syndrome[j] * 256 + block[length + j];
        }
    }
    printf("%llu\n", sum);
    return 0;
}
