/* Encodes code points as UTF-8, damages a few bytes, and decodes the result to UTF-16 with validation. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static volatile size_t character_count = 28000;
static unsigned seed = 8887;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
size_t to_utf8(const uint32_t *points, size_t n, char *out) {
    static const unsigned char lead[4] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned char *p = (unsigned char *)out;
    while (n--) {
        uint32_t c = *points++;
        int extra = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
        *p++ = (unsigned char)(lead[extra] | c >> 6 * extra);
        while (extra-- > 0)
            *p++ = 0x80 | (c >> 6 * extra & 0x3f);
    }
    return p - (unsigned char *)out;
}

__attribute__((noinline))
size_t to_utf16(const char *text, size_t length, uint16_t *out, int *errors) {
    static const uint32_t smallest[4] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *p = (const unsigned char *)text, *end = p + length;
    size_t n = 0;
    while (p < end) {
        uint32_t c = *p++;
        if (c >= 0x80) {
            int k, extra = c >= 0xf8 ? 0 : c >= 0xf0 ? 3 : c >= 0xe0 ? 2 : c >= 0xc0 ? 1 : 0;
            c &= 0x3f >> extra;
            for (k = 0; k < extra && p < end && (*p & 0xc0) == 0x80; k++)
                c = c << 6 | (*p++ & 0x3f);
            if (extra == 0 || k < extra || c < smallest[extra] || c > 0x10ffff || (c >= 0xd800 && c < 0xe000)) {
                c = 0xfffd;
                ++*errors;
            }
        }
        if (c >= 0x10000) {
            out[n++] = (uint16_t)(0xd800 + ((c - 0x10000) >> 10));
            c = 0xdc00 + (c & 0x3ff);
        }
        out[n++] = (uint16_t)c;
    }
    return n;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    static const uint32_t script[8] = {0x20, 0x20, 0x20, 0x20, 0x20, 0x410, 0x3041, 0x1f600};
    size_t n = character_count;
    uint32_t points[n];
    uint16_t units[4 * n];
    char text[4 * n];
    for (size_t i = 0, s = 0; i < n; i++) {
        if (next_random() % 6 == 0)
            s = next_random() % 8;
        points[i] = script[s] + next_random() % 80;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        int errors = 0;
        size_t length = to_utf8(points, n, text);
        for (size_t i = 0; i < length; i += 397)
            ((unsigned char *)text)[i] ^= 0x80;
        size_t count = to_utf16(text, length, units, &errors);
        for (size_t i = 0; i < count; i++)
            sum = sum * 1000003 + units[i];
        sum += errors;
    }
    printf("%llu\n", sum);
    return 0;
}
