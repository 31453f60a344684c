/* Base64 encoding with line breaks, and decoding that skips them and rejects other characters. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static signed char value_of[256];
static volatile size_t byte_count = 32000, line_length = 76;
static unsigned seed = 3715;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
size_t encode(const unsigned char *in, size_t n, char *out, size_t wrap) {
    size_t length = 0, column = 0;
    for (size_t i = 0; i < n; i += 3) {
        unsigned group = in[i] << 16 | (i + 1 < n ? in[i + 1] << 8 : 0) | (i + 2 < n ? in[i + 2] : 0);
        out[length++] = alphabet[group >> 18];
        out[length++] = alphabet[group >> 12 & 63];
        out[length++] = i + 1 < n ? alphabet[group >> 6 & 63] : '=';
        out[length++] = i + 2 < n ? alphabet[group & 63] : '=';
        column += 4;
        if (wrap && column >= wrap) {
            out[length++] = '\n';
            column = 0;
        }
    }
    out[length] = '\0';
    return length;
}

__attribute__((noinline))
long decode(const char *text, unsigned char *out) {
    unsigned char *start = out;
    unsigned held = 0, bits = 0;
    for (; *text && *text != '='; text++) {
        if (*text == '\n')
            continue;
        int value = value_of[(unsigned char)*text];
        if (value < 0)
            return -1;
        held = held << 6 | value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            *out++ = (unsigned char)(held >> bits);
        }
    }
    return out - start;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = byte_count;
    unsigned char data[n], back[n];
    char text[2 * n];
    memset(value_of, -1, sizeof value_of);
    for (int i = 0; i < 64; i++)
        value_of[(unsigned char)alphabet[i]] = (signed char)i;
    for (size_t i = 0; i < n; i++)
        data[i] = (unsigned char)next_random();

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        sum += encode(data, n, text, line_length);
        long length = decode(text, back);
        for (long i = 0; i < length; i++)
            sum = sum * 1000003 + back[i];
    }
    printf("%llu\n", sum);
    return 0;
}
