/* Builds a Huffman tree from the symbol counts of a message and packs the message into a bit stream. */
#include <stdio.h>
#include <stdlib.h>

#define SYMBOLS 64

struct writer {
    unsigned char *bytes;
    size_t used;
    unsigned pending, pending_bits;
};

static unsigned code[SYMBOLS], code_length[SYMBOLS];
static volatile size_t message_length = 36000;
static unsigned seed = 2340;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void build_codes(const unsigned char *message, size_t n) {
    struct { unsigned weight, parent, bit; } node[2 * SYMBOLS - 1] = {{0, 0, 0}};
    for (size_t i = 0; i < n; i++)
        node[message[i]].weight++;
    for (int next = SYMBOLS; next < 2 * SYMBOLS - 1; next++) {
        for (int bit = 0; bit < 2; bit++) {
            int lightest = -1;
            for (int i = 0; i < next; i++)
                if (!node[i].parent && (lightest < 0 || node[i].weight < node[lightest].weight))
                    lightest = i;
            node[lightest].parent = next;
            node[lightest].bit = bit;
            node[next].weight += node[lightest].weight;
        }
    }
    for (int s = 0; s < SYMBOLS; s++) {
        code[s] = code_length[s] = 0;
        for (unsigned i = s; node[i].parent; i = node[i].parent)
            code[s] |= node[i].bit << code_length[s]++;
    }
}

static void put_bits(struct writer *w, unsigned value, unsigned count) {
    w->pending = w->pending << count | value;
    w->pending_bits += count;
    while (w->pending_bits >= 8) {
        w->pending_bits -= 8;
        w->bytes[w->used++] = (unsigned char)(w->pending >> w->pending_bits);
    }
}

__attribute__((noinline))
void pack(struct writer *w, const unsigned char *message, size_t n) {
    for (size_t i = 0; i < n; i++)
        put_bits(w, code[message[i]], code_length[message[i]]);
    if (w->pending_bits)
        put_bits(w, 0, 8 - w->pending_bits);
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = message_length;
    unsigned char message[n], packed[n];
    for (size_t i = 0; i < n; i++)
        message[i] = (unsigned char)(next_random() % (1 + i * 37 % SYMBOLS));

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct writer w = {packed, 0, 0, 0};
        build_codes(message, n);
        pack(&w, message, n);
        for (size_t i = 0; i < w.used; i++)
            sum = sum * 1000003 + packed[i];
    }
    printf("%llu\n", sum);
    return 0;
}
